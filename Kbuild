# SPDX-License-Identifier: GPL-2.0

obj-m := pmccount.o
pmccount-y := src/pmccount.o src/os/shims.o src/os/pmu_shims.o src/os/cgroup_shims.o

# For src/os/release.rs.
rustflags-y += --cfg linux_$(VERSION)_$(PATCHLEVEL)
# The switch path's loops nearly always run once, so padding before them is only more to execute.
rustflags-$(CONFIG_X86) += -Cllvm-args=-x86-experimental-pref-innermost-loop-alignment=0

# The kernel crate's bindings leave out perf_event.h and nmi.h, so the module makes its own.
bindings := src/os/bindings_generated.rs
targets += $(bindings)
$(obj)/src/pmccount.o: export PMCCOUNT_BINDINGS = $(abspath $(obj)/$(bindings))
$(obj)/src/pmccount.o: $(obj)/$(bindings)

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
