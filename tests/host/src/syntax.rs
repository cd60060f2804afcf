// SPDX-License-Identifier: GPL-2.0

use crate::{
    abi::{
        code::{Code, Errno},
        command::{Command, LogOptions, Options, Start},
        mode::Mode,
        mode_choice::ModeChoice,
        name::Name,
        refusal::{Coded, Refusal},
        site::Site,
        terms,
    },
    any_input::parse_events,
    events, for_all,
};
use proptest::{collection::vec, prelude::*, sample::select};

fn canonical(text: &str) -> String {
    events(text)
        .iter()
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(",")
}

fn command(text: &str) -> Command<'_> {
    Command::parse(text.as_bytes()).unwrap()
}

fn refusal(text: &str) -> String {
    let refusal = match Command::parse(text.as_bytes()) {
        Ok(Command::Add(_, options)) => {
            parse_events(options.events.unwrap(), terms::x86::TERMS).unwrap_err()
        }
        other => other.unwrap_err(),
    };
    assert_eq!(refusal.errno(), Errno::Invalid);
    refusal.to_string()
}

#[test]
fn events_have_perfs_spellings() {
    for (text, name) in [
        ("cycles", "cycles"),
        ("CPU-Cycles:U", "cycles:u"),
        ("branch-instructions:k", "branches:k"),
        ("instructions:uk", "instructions"),
        (
            " cache-misses , cache-references,branch-misses\r\n",
            "cache-misses,cache-references,branch-misses",
        ),
        ("cycles,cpu-cycles,cycles:u", "cycles,cycles:u"),
        ("r3f24", "r3f24"),
        ("R0x003F24:u", "r3f24:u"),
        ("cpu/event=0x24,umask=0x3f/", "r3f24"),
        ("cpu/ event = 36 , umask=63 /k,cycles", "r3f24:k,cycles"),
        ("cpu/event=0xc0,edge,inv=1,cmask=0x10/:u", "r108400c0:u"),
        // The example in perf-list's manual for AMD's extended event bits.
        ("cpu/event=0x28f,umask=0x03/", "r20000038f"),
        ("cpu/config=0x1a8/", "r1a8"),
        (
            "ref-cycles:u,idle-cycles-backend",
            "ref-cycles:u,stalled-cycles-backend",
        ),
        (
            "l1d-miss,dtlb,LLC-misses-write",
            "L1-dcache-load-misses,dTLB-loads,LLC-store-misses",
        ),
        ("branch-load-misses:k", "branch-load-misses:k"),
        (
            "cpu/event=0xb7,umask=1,offcore_rsp=0x10001/u",
            "cpu/config=0x1b7,config1=0x10001/u",
        ),
        ("cpu/cycles/,cpu_atom/cycles/", "cycles,cpu_atom/cycles/"),
        (
            "CPU_CORE/r1ae/+cpu_atom/event=0xe/u",
            "cpu_atom/re/+cpu_core/r1ae/u",
        ),
    ] {
        assert_eq!(canonical(text), name);
        assert_eq!(canonical(name), name);
    }
}

#[test]
fn arm_has_wider_events_and_no_umask() {
    let parse = |text: &str| parse_events(text.as_bytes(), terms::arm::TERMS);
    assert_eq!(parse("cpu/event=0x4004/"), parse("r4004"));
    assert!(parse("cpu/event=8,umask=1/")
        .unwrap_err()
        .to_string()
        .contains("'umask'"));
}

#[test]
fn a_command_may_be_spaced_and_cased_freely() {
    let expected = Options {
        children: Some(false),
        splits_interrupts: Some(true),
        start: Some(Start::Exec),
        mode: Some(ModeChoice::Only(Mode::Raw)),
        ..Options::default()
    };
    for text in [
        "add 12 events=r3f24,cycles:u irq=split children=0 start=exec mode=raw",
        "  ADD\t012  Mode = RAW IRQ =Split start=Exec events= r3f24 , cycles :u children =0 \r\n",
        "add 12 events=cpu/event=0x24, umask=0x3f/, cycles:u children=0 irq=split start=exec mode=raw\n\0",
    ] {
        let Command::Add(12, mut options) = command(text) else {
            panic!("{text:?} is not add 12");
        };
        let list = parse_events(options.events.take().unwrap(), terms::x86::TERMS);
        assert_eq!((options, list), (expected, Ok(events("r3f24,cycles:u"))));
    }
    assert_eq!(
        command("remove 7.2\n"),
        Command::Remove(Name {
            age: 2,
            ..Name::of(7)
        })
    );
    assert_eq!(command("reset 7"), Command::Reset(Name::of(7)));
}

#[test]
fn a_functions_path_is_the_rest_of_the_line() {
    let expected = Command::Probe(Name::of(7), 0, b"e:0x9C0", b"/Tmp/a, b = c:/d");
    assert_eq!(
        command(" PROBE  7 1\te:0x9C0 /Tmp/a, b = c:/d\r\n"),
        expected
    );
    assert_eq!(
        command("Trace On size = 64"),
        Command::TraceOn(LogOptions {
            kib: Some(64),
            owned: None
        })
    );
    assert_eq!(command("remove ALL"), Command::Remove(Name::of(0)));
}

#[test]
fn a_probes_sites_are_read_as_they_are_written() {
    let Command::Probe(name, 7, sites, b"/a b") = command("PROBE 7 8 R:0x1C+8,e:16 /a b\r\n")
    else {
        panic!("that is not the eighth function, in /a b");
    };
    let sites: Vec<_> = Site::list(sites)
        .flatten()
        .map(|site| site.to_string())
        .collect();
    assert_eq!(
        (name, sites.join(",")),
        (Name::of(7), "r:0x1c+8,e:0x10+0".into())
    );
    for rest in [
        "0 e:1 /a",
        "9 e:1 /a",
        "1 q:1 /a",
        "1 e: /a",
        "1 r:1+256 /a",
        "1 e:1",
    ] {
        assert_eq!(
            Command::parse(format!("probe 7 {rest}").as_bytes()),
            Err(Refusal::BadProbe),
            "{rest}"
        );
    }
}

#[test]
fn show_tells_a_results_age_from_a_files_suffix() {
    let older = Name {
        age: 2,
        ..Name::of(7)
    };
    assert_eq!(command("show 7.2"), Command::Show(older, b""));
    assert_eq!(
        command("show 7.2.threads\n"),
        Command::Show(older, b".threads")
    );
    assert_eq!(
        command("show all.cgroups"),
        Command::Show(Name::of(0), b".cgroups")
    );
    assert_eq!(
        command("show all.cgroups  AFTER=7\r\n"),
        Command::ShowCgroupsAfter(Name::of(0), 7)
    );
    for text in [
        "all.cpus after=7",
        "all.cgroups after=",
        "all.cgroups after=7 8",
    ] {
        assert!(Command::parse(format!("show {text}").as_bytes()).is_err());
    }
}

#[test]
fn an_owned_targets_name_is_read_as_it_is_shown() {
    for name in ["7@12", "all@1", "7.2", "7", "all"] {
        let text = format!("remove {name}");
        assert!(matches!(command(&text), Command::Remove(read) if read.to_string() == name));
    }
    let (owned, period) = (Some(true), Some(999));
    assert_eq!(
        command("add all owned=1 period=999"),
        Command::AddAll(Options {
            owned,
            period,
            ..Options::default()
        })
    );
    assert_eq!(
        command("trace on owned=1 size=8"),
        Command::TraceOn(LogOptions {
            kib: Some(8),
            owned
        })
    );
}

#[test]
fn codes_and_check_are_commands() {
    assert_eq!(command("codes on\n"), Command::Codes(true));
    assert_eq!(command(" Codes  OFF"), Command::Codes(false));
    assert_eq!(command("check\n"), Command::Check);
    assert_eq!(command("Quiet ON\r\n"), Command::Quiet(true));
    assert_eq!(command("pause all"), Command::Pause(Name::of(0)));
    assert_eq!(command(" RESUME 7 "), Command::Resume(Name::of(7)));
}

#[test]
fn the_release_the_status_and_the_log_can_be_asked_for() {
    assert_eq!(command("Version\r\n"), Command::Version);
    assert_eq!(command("show status\n"), Command::ShowStatus);
    for (text, is_binary) in [("show trace", false), ("show  trace.bin\n", true)] {
        assert_eq!(command(text), Command::ShowLog { is_binary });
    }
}

#[test]
fn a_file_that_cannot_be_shown_is_quoted_whole() {
    for file in ["stauts", "", "trace.txt", "/sys/status", "all threads"] {
        let text = format!("show {file}");
        let refusal = Command::parse(text.as_bytes()).unwrap_err().to_string();
        assert!(refusal.starts_with(&format!("cannot show '{file}'; name status")));
    }
}

/// Programs depend on these, so a code may be added here but never changed or removed.
const PUBLISHED_CODES: &[(&str, i32)] = &[
    ("unknown-command", EINVAL),
    ("bad-syntax", EINVAL),
    ("bad-event", EINVAL),
    ("too-many-events", EINVAL),
    ("needs-process", EINVAL),
    ("unsupported-event", EINVAL),
    ("ambiguous-event", EINVAL),
    ("needs-shared-mode", EINVAL),
    ("no-overflow-interrupt", EINVAL),
    ("cannot-probe", EINVAL),
    ("no-program", ENOENT),
    ("no-process", ESRCH),
    ("process-exited", ESRCH),
    ("no-target", ESRCH),
    ("already-counted", EEXIST),
    ("too-many-targets", ENOSPC),
    ("too-many-threads", ENOSPC),
    ("too-many-exits", ENOSPC),
    ("too-many-sites", ENOSPC),
    ("over-user-limit", ENOSPC),
    ("other-mode", EBUSY),
    ("other-period", EBUSY),
    ("counters-taken", EBUSY),
    ("pmu-busy", EBUSY),
    ("log-busy", EBUSY),
    ("no-pmu", ENODEV),
    ("pmu-not-working", ENODEV),
    ("no-perf-driver", ENODEV),
    ("no-kernel-feature", ENODEV),
    ("not-permitted", EPERM),
    ("needs-sys-admin", EPERM),
    ("no-memory", ENOMEM),
    ("counters-disturbed", EIO),
    ("kernel-error", EIO),
];

const EPERM: i32 = 1;
const ENOENT: i32 = 2;
const ESRCH: i32 = 3;
const EIO: i32 = 5;
const ENOMEM: i32 = 12;
const EBUSY: i32 = 16;
const EEXIST: i32 = 17;
const ENODEV: i32 = 19;
const EINVAL: i32 = 22;
const ENOSPC: i32 = 28;

#[test]
fn every_code_keeps_its_spelling_and_errno() {
    let codes: Vec<_> = Code::ALL
        .iter()
        .map(|code| (code.spelling(), code.errno() as i32))
        .collect();
    assert_eq!(codes, PUBLISHED_CODES);
    for &code in Code::ALL {
        assert_eq!(Code::parse(&code.to_string()), Some(code));
    }
    assert_eq!(Code::parse("no"), None);
}

#[test]
fn the_manual_lists_every_code_with_its_errno() {
    let errno = |name| match name {
        "EINVAL" => EINVAL,
        "ENOENT" => ENOENT,
        "ESRCH" => ESRCH,
        "EEXIST" => EEXIST,
        "ENOSPC" => ENOSPC,
        "EBUSY" => EBUSY,
        "ENODEV" => ENODEV,
        "EPERM" => EPERM,
        "ENOMEM" => ENOMEM,
        "EIO" => EIO,
        _ => panic!("{name} is not the errno of any refusal"),
    };
    let listed: Vec<_> = include_str!("../../../docs/interface.md")
        .lines()
        .skip_while(|line| *line != "| Code | Errno | Cause |")
        .skip(2)
        .take_while(|line| line.starts_with('|'))
        .map(|line| {
            let cells: Vec<_> = line.split('`').collect();
            (Code::parse(cells[1]), errno(cells[3]))
        })
        .collect();
    let declared: Vec<_> = Code::ALL
        .iter()
        .map(|&code| (Some(code), code.errno() as i32))
        .collect();
    assert_eq!(listed, declared);
}

#[test]
fn a_coded_reply_has_the_code_before_the_sentence() {
    assert_eq!(
        Coded(&Refusal::NoProcess(7)).to_string(),
        "refused no-process: no process has PID 7; give one that is running"
    );
}

#[test]
fn a_refusal_names_what_is_wrong() {
    for (text, cause) in [
        ("", "unknown command ''"),
        ("ad 1", "unknown command 'ad'"),
        ("add", "'' is not a PID"),
        ("remove 7@0", "'7@0' is not a PID"),
        ("remove 7.1@2", "'7.1@2' is not a PID"),
        ("add 1 owned=2", "unknown option 'owned=2'"),
        ("add 1 period=2147483649", "at most 2147483648"),
        ("add 0", "'0' is not a PID"),
        ("add -1", "'-1' is not a PID"),
        ("add 4294967297", "'4294967297' is not a PID"),
        ("add 1,2", "'1,2' is not a PID"),
        ("remove 1.x", "'1.x' is not a PID"),
        ("remove 1 2", "unexpected '2'"),
        ("add 1\nadd 2", "one command a write"),
        ("add all start=exec", "need a process, not all"),
        ("probe all 1 e:0 /bin/sh", "need a process, not all"),
        ("probe 1 1 e:0x10", "probe PID NUMBER SITES PATH"),
        ("probe 1 1 e:ten /bin/sh", "probe PID NUMBER SITES PATH"),
        ("trace", "cannot understand ''"),
        ("trace on size=0", "cannot understand 'size=0'"),
        ("trace on size=65537", "1 to 65536 KiB"),
        ("codes", "cannot understand ''; use codes on or codes off"),
        ("codes 1", "cannot understand '1'"),
        ("codes on off", "unexpected 'off'"),
        ("check 7", "unexpected '7'"),
        ("trace off now", "unexpected 'now'"),
        ("add 1 children=2", "unknown option 'children=2'"),
        (
            "add 1 start=now start=exec",
            "'start' sets what was already given",
        ),
        ("add 1 mode=fast", "unknown mode 'fast'"),
        ("add 1 events=", "unknown event ''"),
        ("add 1 events=cycles,", "unknown event ''"),
        ("add 1 events=cycels", "unknown event 'cycels'"),
        ("add 1 events=iTLB-stores", "unknown event 'iTLB-stores'"),
        ("add 1 events=LLC-load-store", "unknown event"),
        ("add 1 events=a/r1/+a/r2/", "each for another kind of core"),
        (
            "add 1 events=cpu/r1/+a/r2/",
            "each for another kind of core",
        ),
        ("add all threads=0", "need a process, not all"),
        ("add 1 events=none,cycles", "unknown event 'none'"),
        ("quiet 1", "use quiet on or quiet off"),
        ("add 1 prefer=auto", "unknown option 'prefer=auto'"),
        ("add 1 events=r10000000000000000", "unknown event"),
        ("add 1 events=cycles:p", "unknown event modifier 'p'"),
        ("add 1 events=cpu/event=1", "unknown event 'cpu/event=1'"),
        (
            "add 1 events=cpu/umask=0x100/",
            "'umask=0x100' is not a number that fits",
        ),
        (
            "add 1 events=cpu/event=1,event=2/",
            "'event' sets what was already given",
        ),
        (
            "add 1 events=r1,r2,r3,r4,r5,r6,r7,r8,r9",
            "more than 8 events",
        ),
        ("add 1 events=\x1b[2J", r"unknown event '\x1b[2J'"),
    ] {
        assert!(refusal(text).contains(cause), "{text:?}: {}", refusal(text));
    }
}

#[test]
fn a_command_may_fill_its_limit_and_no_more() {
    assert_eq!(command(&format!("{:1024}", "add 1")), command("add 1"));
    assert!(refusal(&format!("{:1025}", "add 1")).contains("at most 1024 bytes"));
}

#[test]
fn any_input_gives_a_command_or_one_printable_line() {
    let pieces = [
        "add 1 ",
        "remove ",
        "events=",
        "cpu/",
        "cpu_atom/",
        "+",
        "config1=",
        "LLC-",
        "misses",
        "event=",
        "/",
        ",",
        ":",
        "=",
        " ",
        ".",
        "u",
        "r",
        "0x",
        "9",
        "ffffffffffffffff",
        "cycles",
    ];
    let piece = prop_oneof![
        6 => select(pieces.to_vec()).prop_map(|piece| piece.as_bytes().to_vec()),
        1 => vec(any::<u8>(), 0..4),
    ];
    for_all(vec(piece, 0..12), |pieces| {
        for start in ["", "add 1 events="] {
            crate::any_input::check(&[start.as_bytes(), &pieces.concat()].concat());
        }
    });
}
