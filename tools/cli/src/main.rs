// SPDX-License-Identifier: GPL-2.0

//! The `pmccount` command.

fn main() {
    pmccount::main(pmccount::Host::REAL)
}
