//! Counts hardware events per process.
use kernel::prelude::*;
module! { type: Pmccount, name: "pmccount", description: "Per-process hardware event counts", license: "GPL", }
struct Pmccount;
impl kernel::Module for Pmccount {
    fn init(_: &'static ThisModule) -> Result<Self> { pr_info!("loaded\n"); Ok(Self) }
}
