// SPDX-License-Identifier: GPL-2.0

//! Notices which processes execute a set-user-ID or set-group-ID program.
//!
//! Linux takes perf's counters away from such a process, in `begin_new_exec`, and perf does not
//! report it. The kernel's process connector does report each change of IDs and each exec. The
//! formats of its messages are in `linux/netlink.h`, `linux/connector.h` and `linux/cn_proc.h`.

use rustix::net::{
    self,
    netlink::{self, SocketAddrNetlink},
    AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType,
};
use std::{collections::HashSet, fs, os::fd::OwnedFd};

const NLMSG_DONE: u16 = 3;
/// `CN_IDX_PROC`, which is also the connector's multicast group, and `CN_VAL_PROC`.
const CONNECTOR_ID: [u32; 2] = [1, 1];
const PROC_CN_MCAST_LISTEN: u32 = 1;
const PROC_CN_MCAST_IGNORE: u32 = 2;
const PROC_EVENT_EXEC: u32 = 0x2;
const PROC_EVENT_UID: u32 = 0x4;
const PROC_EVENT_GID: u32 = 0x40;
/// The size of `nlmsghdr` and `cn_msg`, which come before every payload.
const HEADER_BYTES: usize = 16 + 20;
/// The messages wait in the socket until the command has ended, so that no reader disturbs it.
/// This is enough for tens of thousands of execs.
const BUFFER_BYTES: usize = 32 << 20;

/// A subscription to the process connector.
pub struct SetIdWatch(OwnedFd);

/// The message that starts or ends a subscription to changes of IDs and to execs.
fn request(operation: u32) -> Vec<u8> {
    let wanted = PROC_EVENT_EXEC | PROC_EVENT_UID | PROC_EVENT_GID;
    let payload = [operation, wanted].map(u32::to_ne_bytes).concat();
    [
        // `nlmsghdr`: the length and type, and no flags, sequence number or port.
        &((HEADER_BYTES + payload.len()) as u32).to_ne_bytes()[..],
        &NLMSG_DONE.to_ne_bytes(),
        &[0; 10],
        // `cn_msg`: the ID, no sequence or acknowledgement number, the length, and no flags.
        &CONNECTOR_ID.map(u32::to_ne_bytes).concat(),
        &[0; 8],
        &(payload.len() as u16).to_ne_bytes(),
        &[0; 2],
        &payload,
    ]
    .concat()
}

impl Drop for SetIdWatch {
    /// Closing the socket is not enough to stop the kernel from making messages.
    fn drop(&mut self) {
        _ = net::send(&self.0, &request(PROC_CN_MCAST_IGNORE), SendFlags::empty());
    }
}

impl SetIdWatch {
    /// Subscribes. Returns `None` if the kernel has no connector, or lets perf go on counting.
    pub fn start() -> Option<Self> {
        if fs::read_to_string("/proc/sys/fs/suid_dumpable").is_ok_and(|text| text.trim() == "1") {
            return None;
        }
        let (family, protocol) = (AddressFamily::NETLINK, Some(netlink::CONNECTOR));
        let socket =
            net::socket_with(family, SocketType::DGRAM, SocketFlags::CLOEXEC, protocol).ok()?;
        _ = net::sockopt::set_socket_recv_buffer_size_force(&socket, BUFFER_BYTES);
        net::bind(&socket, &SocketAddrNetlink::new(0, CONNECTOR_ID[0])).ok()?;
        net::send(&socket, &request(PROC_CN_MCAST_LISTEN), SendFlags::empty()).ok()?;
        Some(Self(socket))
    }

    /// Returns the PIDs of all processes on the machine that have called exec with an effective ID
    /// other than their real one, in the order of the calls.
    pub fn finish(self) -> Vec<u32> {
        let (mut differing, mut found, mut message) = (HashSet::new(), Vec::new(), [0; 256]);
        loop {
            match net::recv(&self.0, &mut message, RecvFlags::DONTWAIT) {
                Ok(_) => {}
                // Later messages were dropped, but the earlier ones can still be read.
                Err(rustix::io::Errno::NOBUFS) => continue,
                Err(_) => return found,
            }
            let word = |index: usize| {
                let bytes = message[HEADER_BYTES + 4 * index..].first_chunk();
                bytes.copied().map_or(0, u32::from_ne_bytes)
            };
            // A `proc_event` has its kind, a CPU, a 64-bit time, a thread ID and then the rest.
            let [what, pid, real, effective] = [0, 5, 6, 7].map(word);
            let is_set_id = |id| differing.contains(&(pid, id));
            match what {
                PROC_EVENT_EXEC if is_set_id(PROC_EVENT_UID) || is_set_id(PROC_EVENT_GID) => {
                    found.push(pid)
                }
                PROC_EVENT_UID | PROC_EVENT_GID if real != effective => {
                    _ = differing.insert((pid, what))
                }
                _ => _ = differing.remove(&(pid, what)),
            }
        }
    }
}
