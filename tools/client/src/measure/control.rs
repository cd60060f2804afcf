// SPDX-License-Identifier: GPL-2.0

//! perf's protocol by which a program turns counting on and off.

use crate::{process::has_room, text::escape};
use anyhow::{Context, Result};
use std::{
    fs::File,
    io::{Read, Write},
    os::fd::{AsFd, BorrowedFd},
    time::Duration,
};

/// perf sends the string's terminating NUL too, and programs read all five bytes.
const ACKNOWLEDGEMENT: &[u8] = b"ack\n\0";

/// What a program has asked for.
pub(super) enum Order {
    /// Counting is to be on, or off.
    Count(bool),
    /// One of perf's commands that changes nothing in `perf stat`.
    Ping,
    /// Something else, as escaped text, and whether its sender waits for an answer.
    Unknown(String, bool),
}

/// The two ends of a conversation in the protocol of `perf stat --control`.
pub struct Control {
    /// Where the lines `enable`, `disable` and `ping` come from. `None` once its writers have all gone.
    orders: Option<File>,
    acknowledgements: Option<File>,
}

fn parse(command: &[u8]) -> Option<Order> {
    Some(match &command.trim_ascii().to_ascii_lowercase()[..] {
        b"" => return None,
        b"enable" => Order::Count(true),
        b"disable" => Order::Count(false),
        b"ping" | b"stop" | b"evlist" => Order::Ping,
        other => Order::Unknown(
            escape(other),
            other.starts_with(b"enable ") || other.starts_with(b"disable "),
        ),
    })
}

impl Control {
    /// Takes lines such as `enable` from `orders`, and answers each on `acknowledgements`.
    pub fn new(orders: File, acknowledgements: Option<File>) -> Self {
        Self {
            orders: Some(orders),
            acknowledgements,
        }
    }

    /// The descriptor that becomes readable when [`Self::receive`] has something to read.
    pub(super) fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.orders.as_ref().map(AsFd::as_fd)
    }

    /// Reads once, and returns the orders. As in perf, the last needs no newline.
    pub(super) fn receive(&mut self) -> Result<Vec<Order>> {
        let mut bytes = [0; 4096];
        let length = self
            .orders
            .as_ref()
            .map_or(Ok(0), |mut file| file.read(&mut bytes));
        let length = length.context("cannot read the orders to enable and disable")?;
        if length == 0 {
            self.orders = None;
        }
        let commands = bytes[..length].split(|&byte| byte == b'\n' || byte == 0);
        Ok(commands.filter_map(parse).collect())
    }

    /// Tells the program that its order has been carried out, unless it has stopped listening.
    pub(super) fn acknowledge(&mut self) {
        if let Some(file) = &mut self.acknowledgements {
            if has_room(&*file, Duration::ZERO) {
                _ = file.write_all(ACKNOWLEDGEMENT);
            }
        }
    }
}
