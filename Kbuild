# SPDX-License-Identifier: GPL-2.0

obj-m := pmccount.o
pmccount-y := src/pmccount.o src/os/shims.o src/os/pmu_shims.o src/os/cgroup_shims.o src/os/call_shims.o

# What the kernel has, for src/os/release. Headers come without Rust source, but the names are in the metadata.
mentions = $(shell grep -qa '$(2)' $(1) && echo y || echo n)
in-crate = $(call mentions,$(objtree)/rust/libkernel.rmeta,$(1))
in-header = $(call mentions,$(srctree)/include/linux/$(1).h,$(2))
# Linux 6.19 has a SetOnce that threads cannot share, and no name in the metadata tells the two apart.
features-$(if $(filter 6,$(VERSION)),n,y) += set_once
features-$(call in-crate,local_interrupt_disable) += local_interrupt_disable
features-$(call in-crate,cursor_lower_bound_mut) += cursor_mut
features-$(call in-header,syscore_ops,struct syscore {) += syscore_data
features-$(call in-header,kernel_stat,kcpustat_field.enum) += live_idle_time
features-$(call in-header,tracepoint,tracepoint_srcu) += preemptible_probes
rustflags-y += $(features-y:%=--cfg has_%)
ccflags-y += $(features-y:%=-Dhas_%)
ifneq ($(filter syscore_data,$(features-n)),)
pmccount-$(CONFIG_X86) += src/os/release/syscore.o
endif

# The switch path's loops nearly always run once, so padding before them is only more to execute.
rustflags-$(CONFIG_X86) += -Cllvm-args=-x86-experimental-pref-innermost-loop-alignment=0

# Like the kernel's C on arm64, a function that calls no other gets no frame.
ifdef CONFIG_ARM64
RUSTFLAGS_REMOVE_src/pmccount.o := -Cforce-frame-pointers=y
rustflags-y += -Zunstable-options -Cforce-frame-pointers=non-leaf
endif

# The kernel crate's bindings leave out perf_event.h and nmi.h, so the module makes its own.
bindings := src/os/bindings_generated.rs
targets += $(bindings)
crate := $(obj)/src/pmccount.o $(obj)/src/pmccount.ll
$(crate): export PMCCOUNT_BINDINGS = $(abspath $(obj)/$(bindings))
$(crate): $(obj)/$(bindings)

# The module has the version of the command.
release := $(shell sed -n 's/^version = "\(.*\)"/\1/p' $(src)/tools/Cargo.toml)
CFLAGS_src/os/shims.o += -DPMCCOUNT_VERSION='"$(release)"'
$(crate): export PMCCOUNT_VERSION = $(release)
$(crate): $(src)/tools/Cargo.toml

clang-target-x86 := x86_64-linux-gnu
clang-target-arm64 := aarch64-linux-gnu
clang-target-arm := arm-linux-gnueabi
clang-target = $(or $(clang-target-$(SRCARCH)),$(error pmccount runs on x86-64, arm64 and arm))

# libclang rejects many of gcc's options, so keep just those that decide what a header means.
meaningful := -nostdinc -I% -D% -U% -std=% -Wp,% -funsigned-char -fshort-wchar -fms-% -m64 \
	-mabi=aapcs% -march=armv6% -march=armv7% -m%-endian -frandomize-layout% %.h -include

quiet_cmd_pmccount_bindgen = BINDGEN $@
      cmd_pmccount_bindgen = $(BINDGEN) $< -o $@ \
	$(shell grep -v '^$(pound)' $(src)/src/os/bindgen_parameters) -- \
	--target=$(clang-target) -w -O2 -fno-builtin -D__BINDGEN__ -DMODULE \
	$(filter $(meaningful),$(c_flags))

$(obj)/$(bindings): $(src)/src/os/bindings.h $(src)/src/os/bindgen_parameters FORCE
	$(call if_changed_dep,pmccount_bindgen)

# Linux overruns a buffer on its stack if it prints a module's symbol of 512 bytes or more, as in a
# backtrace. Some instances of Rust's generics have such names, so this cuts them short.
quiet_cmd_pmccount_shorten = SHORTEN $<
      cmd_pmccount_shorten = $(NM) --defined-only $< | \
	$(AWK) 'length($$3) >= 500 { print $$3, substr($$3, 1, 480) "." NR }' >$@; \
	$(OBJCOPY) --preserve-dates --redefine-syms=$@ $<

$(obj)/pmccount.o: $(obj)/.long-symbols
$(obj)/.long-symbols: $(obj)/src/pmccount.o
	$(call cmd,pmccount_shorten)
