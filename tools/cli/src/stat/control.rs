// SPDX-License-Identifier: GPL-2.0

//! `--control`: perf's protocol by which a program turns counting on and off.

use crate::{
    descriptors::inherited_file,
    output::say,
    text::{escape, quoted},
};
use anyhow::{bail, Context, Result};
use std::{
    fs::File,
    io::{Read, Write},
    os::{
        fd::{AsFd, BorrowedFd},
        unix::fs::FileTypeExt,
    },
};

/// perf sends the string's terminating NUL too, and programs read all five bytes.
const ACKNOWLEDGEMENT: &[u8] = b"ack\n\0";

/// What a program has asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Enable,
    Disable,
    /// One of perf's commands that changes nothing in `perf stat`.
    Ping,
}

/// The two ends of the conversation.
pub struct Control {
    /// `None` once its writers have all closed it.
    orders: Option<File>,
    acknowledgements: Option<File>,
}

/// Opens a FIFO for reading and writing, which never waits for the other side.
fn open_fifo(path: &str) -> Result<File> {
    let file = File::options().read(true).write(true).open(path);
    let file =
        file.with_context(|| format!("make it with mkfifo; cannot open {}", quoted(path)))?;
    anyhow::ensure!(
        file.metadata()?.file_type().is_fifo(),
        "{} is not a FIFO; make one with mkfifo",
        quoted(path)
    );
    Ok(file)
}

fn open_descriptor(number: &str) -> Result<File> {
    inherited_file(
        number
            .trim()
            .parse()
            .with_context(|| format!("{} is not a descriptor's number", quoted(number)))?,
    )
}

fn parse(command: &[u8]) -> Option<Order> {
    match &command.trim_ascii().to_ascii_lowercase()[..] {
        b"enable" => Some(Order::Enable),
        b"disable" => Some(Order::Disable),
        b"ping" | b"stop" | b"evlist" => Some(Order::Ping),
        b"" => None,
        other => {
            say(format_args!(
                "--control takes enable, disable and ping, and not '{}'",
                escape(other)
            ));
            // The sender of a command for one event waits for an answer.
            (other.starts_with(b"enable ") || other.starts_with(b"disable ")).then_some(Order::Ping)
        }
    }
}

impl Control {
    /// Opens `fifo:CTL[,ACK]` or `fd:CTL[,ACK]`.
    pub fn open(spec: &str) -> Result<Self> {
        let (open, names): (fn(&str) -> Result<File>, _) = match spec.split_once(':') {
            Some(("fifo", names)) => (open_fifo, names),
            Some(("fd", names)) => (open_descriptor, names),
            _ => bail!(
                "give --control fifo:CTL[,ACK] or fd:CTL[,ACK], and not {}",
                quoted(spec)
            ),
        };
        let (orders, acknowledgements) = names.split_once(',').unwrap_or((names, ""));
        Ok(Self {
            orders: Some(open(orders)?),
            acknowledgements: (!acknowledgements.is_empty())
                .then(|| open(acknowledgements))
                .transpose()?,
        })
    }

    /// The descriptor that becomes readable when [`Self::receive`] has something to read.
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.orders.as_ref().map(AsFd::as_fd)
    }

    /// Reads once, and returns the orders. As in perf, the last needs no newline.
    pub fn receive(&mut self) -> Result<Vec<Order>> {
        let mut bytes = [0; 4096];
        let length = self
            .orders
            .as_ref()
            .map_or(Ok(0), |mut file| file.read(&mut bytes));
        let length = length.context("cannot read from --control")?;
        if length == 0 {
            self.orders = None;
        }
        let commands = bytes[..length].split(|&byte| byte == b'\n' || byte == 0);
        Ok(commands.filter_map(parse).collect())
    }

    /// Tells the program that its order has been carried out, unless it has stopped listening.
    pub fn acknowledge(&mut self) {
        if let Some(file) = &mut self.acknowledgements {
            if crate::output::has_room(&*file, std::time::Duration::ZERO) {
                _ = file.write_all(ACKNOWLEDGEMENT);
            }
        }
    }
}
