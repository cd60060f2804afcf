// SPDX-License-Identifier: GPL-2.0

use super::*;
use itertools::Itertools;
use std::{os::unix::fs::symlink, path::Path};

const UID: &str = "0e760759-7576-4c0b-89d0-bf5c9539026e";

/// Puts a container's ID in place of each of `<a>` to `<f>`, and a pod's UID in place of `<uid>` and `<u_d>`.
fn expand(text: &str) -> String {
    let mut text = text
        .replace("<uid>", UID)
        .replace("<u_d>", &UID.replace('-', "_"));
    for letter in ["a", "b", "c", "d", "e", "f"] {
        text = text.replace(&format!("<{letter}>"), &letter.repeat(64));
    }
    text
}

fn place(root: &Path, path: &str) -> PathBuf {
    let path = root.join(expand(path));
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    path
}

fn write(root: &Path, path: &str, text: &str) {
    fs::write(place(root, path), expand(text)).unwrap();
}

fn link(root: &Path, name: &str, target: &str) {
    symlink(
        expand(target),
        place(root, &format!("var/log/containers/{name}")),
    )
    .unwrap();
}

/// Checks that each path has the workload that is written as its name and its labels.
fn check(workloads: &mut Workloads, cases: &[(&str, &str)]) {
    workloads.read_names();
    for (path, expected) in cases {
        let found = workloads.at(expand(path).as_bytes());
        let labels = found
            .labels
            .iter()
            .map(|(key, value)| format!("{key}={}", value.escape_ascii()));
        let words = [found.name.escape_ascii().to_string()]
            .into_iter()
            .chain(labels)
            .join(" ");
        assert_eq!(words, expand(expected), "{path}");
    }
}

#[test]
fn a_container_of_kubernetes_has_its_names_under_each_runtime_and_driver() {
    let root = tempfile::tempdir().unwrap();
    link(
        root.path(),
        "cart-7d9f_shop_my-api-<a>.log",
        "/var/log/pods/shop_cart-7d9f_<uid>/my-api/0.log",
    );
    // The kubelet has cut this name short.
    link(root.path(), "long_shop_db-cccccccccccccccc.log", "nowhere");
    let api = "shop/cart-7d9f/my-api namespace=shop pod=cart-7d9f pod_uid=<uid> container=my-api container_id=<a>";
    let slice = "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod<u_d>.slice";
    check(
        &mut Workloads::of_host(root.path()),
        &[
            (&format!("{slice}/cri-containerd-<a>.scope"), api),
            (&format!("{slice}/crio-<a>.scope/container"), api),
            ("/kubepods.slice/kubepods-pod<u_d>.slice/docker-<a>.scope", api),
            ("/kubepods/burstable/pod<uid>/<a>", api),
            ("/kubepods/pod<uid>/crio-<a>/docker/<b>", api),
            (
                "/system.slice/k3s.service/kubepods-pod<u_d>.slice:cri-containerd:<a>",
                &format!("{api} unit=k3s.service"),
            ),
            (
                "/kubepods/pod<uid>/<b>",
                "shop/cart-7d9f/bbbbbbbbbbbb namespace=shop pod=cart-7d9f pod_uid=<uid> container=bbbbbbbbbbbb container_id=<b>",
            ),
            ("/kubepods/<c>", "shop/long/db namespace=shop pod=long container=db container_id=<c>"),
            (&format!("{slice}/crio-conmon-<a>.scope"), "conmon/my-api unit=crio-conmon-<a>.scope"),
            ("/kubepods/pod<uid>", "/kubepods/pod<uid>"),
        ],
    );
}

#[test]
fn docker_and_podman_are_read_where_their_settings_say() {
    let root = tempfile::tempdir().unwrap();
    let write = |path, text| write(root.path(), path, text);
    write("etc/docker/daemon.json", r#"{"data-root": "/srv/docker/"}"#);
    write(
        "srv/docker/containers/<a>/config.v2.json",
        r#"{"Name": "/web"}"#,
    );
    write(
        "srv/docker/containers/<b>/config.v2.json",
        r#"{"Name": "/ha"#,
    );
    write(
        "etc/containers/storage.conf",
        "[storage]\r\n# graphroot = \"/no\"\r\ngraphroot = '/srv/pods'\r\n",
    );
    write(
        "srv/pods/vfs-containers/containers.json",
        r#"[{"id": "<c>", "names": ["db"]}, {"id": "<e>"}]"#,
    );
    write(
        "srv/pods/vfs-containers/volatile-containers.json",
        r#"[{"id": "<d>", "names": ["job"]}]"#,
    );
    let web = "web container=web name=web container_id=<a>";
    check(
        &mut Workloads::of_host(root.path()),
        &[
            ("/system.slice/docker-<a>.scope", web),
            ("/docker/<a>/system.slice/cron.service", web),
            ("/docker/<b>", "bbbbbbbbbbbb container=bbbbbbbbbbbb container_id=<b>"),
            ("/machine.slice/libpod-<c>.scope/container", "db container=db name=db container_id=<c>"),
            ("/machine.slice/libpod-conmon-<c>.scope", "conmon/db unit=libpod-conmon-<c>.scope"),
            (
                "/system.slice/job.service/libpod-payload-<d>",
                "job container=job name=job container_id=<d> unit=job.service",
            ),
            // A user's cgroup can't pass for the host's container.
            (
                "/user.slice/user@7.service/user.slice/docker-<a>.scope",
                "user@7.service/aaaaaaaaaaaa container=aaaaaaaaaaaa container_id=<a> unit=user@7.service",
            ),
        ],
    );
}

#[test]
fn a_unit_has_all_that_is_inside_it_but_for_a_users_own_units() {
    let manager = "/user.slice/user-7.slice/user@7.service";
    check(
        &mut Workloads::of_host("/nowhere"),
        &[
            ("/", "/"),
            ("/system.slice", "/system.slice"),
            ("/system.slice/tmp.mount", "/system.slice/tmp.mount"),
            ("/init.scope", "init.scope unit=init.scope"),
            (
                "/system.slice/a.service/b/c.service",
                "a.service unit=a.service",
            ),
            ("/system.slice/_cpu.service", "cpu.service unit=cpu.service"),
            (
                "/other/system.slice/a.service",
                "/other/system.slice/a.service",
            ),
            ("/lxc.payload.one/docker-<a>.scope", "/lxc.payload.one"),
            (
                "/machine.slice/machine-one.scope/docker/<a>",
                "machine-one.scope unit=machine-one.scope",
            ),
            (
                &format!("{manager}/app.slice"),
                "user@7.service unit=user@7.service",
            ),
            (
                &format!("{manager}/app.slice/a.service/b.service"),
                "user@7.service/a.service unit=user@7.service user_unit=a.service",
            ),
            ("/a-<a>/é<a>", r"/a-<a>/\xc3\xa9<a>"),
        ],
    );
}

#[test]
fn a_name_follows_a_renaming_and_outlives_its_file_for_a_while() {
    let root = tempfile::tempdir().unwrap();
    let (list, workloads) = (
        "var/lib/containers/storage/overlay-containers/containers.json",
        &mut Workloads::of_host(root.path()),
    );
    let mut name_after = |containers: &str| {
        write(root.path(), list, &format!("[{containers}]"));
        workloads.read_names();
        workloads.at(expand("/libpod-<a>").as_bytes()).name
    };
    assert_eq!(name_after(r#"{"id": "<a>", "names": ["old"]}"#), b"old");
    assert_eq!(name_after(r#"{"id": "<a>", "names": ["newer"]}"#), b"newer");
    let many = (0..4096)
        .map(|id| format!(r#"{{"id": "{id}", "names": ["x"]}}"#))
        .join(",");
    assert_eq!(name_after(&many), b"newer");
    assert_eq!(name_after(""), b"aaaaaaaaaaaa");
}
