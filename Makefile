# SPDX-License-Identifier: GPL-2.0

KDIR ?= /lib/modules/$(shell uname -r)/build

.PHONY: modules demo test bench format clean help
.NOTPARALLEL:

modules: ## build pmccount.ko for the running kernel, or for KDIR=
	@tree=$$(MAKEFLAGS= scripts/kernel-tree "$(KDIR)") && $(MAKE) -C "$$tree" M="$(CURDIR)" modules

demo: ## count gzip in a guest, beside perf stat; CPU=arm64, intel, amd or armv7
	@scripts/demo $(CPU)

test: ## run the linters, the host tests and the guest tests; CPU= picks one kind of guest
	@scripts/test $(CPU)

bench: ## measure what a context switch costs, beside perf; CPU=arm64 or intel, or native
	@scripts/bench $(CPU)

format: ## lay out the Rust and Python code
	@scripts/format

clean: ## remove what plain make built; the cache folder stays
	@find . \( -name '*.o' -o -name '.*.cmd' -o -name '.*.d' -o -name '*_generated.rs' \) -delete
	@rm -f pmccount.ko pmccount.mod pmccount.mod.c Module.symvers modules.order

help: ## show this list
	@sed -n 's/^\([a-z]*\):.*## /\1\t/p' Makefile | expand -t 10
