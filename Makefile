# SPDX-License-Identifier: GPL-2.0

KDIR ?= /lib/modules/$(shell uname -r)/build
PREFIX ?= /usr/local

.PHONY: modules command install uninstall deb demo check test test-long test-fleet test-packages test-kernels stress fuzz bench format clean help
.NOTPARALLEL:

modules: ## build pmccount.ko for the running kernel, or for KDIR=
	@arguments=$$(MAKEFLAGS= scripts/kernel-tree --arguments "$(KDIR)") && \
		eval '$(MAKE) M="$(CURDIR)"' "$$arguments" modules

command: ## build the pmccount command, in tools/target/release
	@scripts/install build

install: ## install both, building only what is missing; PREFIX= and DESTDIR= as usual; DKMS=1 uses DKMS
ifeq ($(filter-out 0 n no,$(DKMS)),)
	@test -e pmccount.ko || $(MAKE) modules
	@scripts/install all "$(DESTDIR)" "$(PREFIX)"
else
	@scripts/install dkms "$(DESTDIR)" "$(PREFIX)"
endif

uninstall: ## remove what make install put there
	@scripts/install remove "$(DESTDIR)" "$(PREFIX)"

deb: ## build the Debian packages pmccount and pmccount-dkms, in dist
	@scripts/deb

demo: ## count gzip in a guest, in raw mode and beside perf stat; CPU=arm64, intel, amd, armv7, or host for your own
	@scripts/demo $(CPU)

check: ## run the linters, the host tests and one short guest; for use before each commit
	@scripts/test --quick $(CPU)

test: ## run the linters, the host tests and the guest tests; CPU= picks one kind of guest
	@scripts/test $(CPU)

test-long: ## run make test with the slow cases too, and every test on every CPU that it suits
	@scripts/test --long $(CPU)

test-fleet: ## test serve and the files in deploy with systemd, podman, Prometheus and kube-apiserver
	@scripts/test --fleet

test-packages: ## install, upgrade and purge the packages with DKMS, and boot the modules that it builds
	@scripts/test --packages

test-kernels: ## test older, real-time and differently configured kernels; KERNEL= picks one
	@scripts/test --kernels $(KERNEL)

stress: ## run the guest tests on the debug kernel, and the long stress tests; CPU= as above
	@scripts/test --stress $(CPU)

fuzz: ## fuzz the parsers of commands, events, machine code and names, each for SECONDS= or a minute
	@scripts/fuzz $(SECONDS)

bench: ## measure what a context switch costs, beside perf; CPU=arm64, intel or native, or serve for its cost alone
	@scripts/bench $(CPU)

format: ## format the Rust and Python code
	@scripts/format

clean: ## remove what was built in this folder; the cache folder stays
	@rm -rf dist tools/target
	@find . \( -name '*.o' -o -name '.*.cmd' -o -name '.*.d' -o -name '*_generated.rs' \) -delete
	@rm -f pmccount.ko pmccount.mod pmccount.mod.c Module.symvers modules.order .long-symbols

help: ## show this list
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 15
