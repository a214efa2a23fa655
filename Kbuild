# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# The kernel modules, and what kbuild lacks for them: a rule for C++, and compile probes.

driver := drivers/infiniband/hw/nohca

nohca-linux := $(addprefix $(driver)/linux/, ah.o clock.o context.o cq.o device.o dm.o dma.o \
	ethtool.o events.o flow.o ioctl.o mirror.o module.o mr.o netdev.o netqueue.o pci.o pin.o port.o \
	post.o qp.o services.o srq.o sysfs.o trace.o user.o verbs.o wq.o)

obj-m += nohca.o
nohca-y := nohca-core.o $(nohca-linux)

board := drivers/infiniband/sw/nohca

soft-linux := $(addprefix $(board)/linux/, addresses.o bus.o copy.o link.o listeners.o multicast.o \
	receive.o services.o thread.o transmit.o wire.o)

# The kernel board uses kernel addresses for DMA, and a UDP tunnel socket.
ifneq ($(and $(CONFIG_INFINIBAND_VIRT_DMA),$(CONFIG_NET_UDP_TUNNEL)),)
obj-m += nohca_soft.o
nohca_soft-y := nohca-firmware.o $(soft-linux)
LDFLAGS_nohca_soft.o := --wrap=memmove
endif

# The KUnit suites run the same object of the core, against a scripted adapter.
obj-$(CONFIG_NOHCA_KUNIT) += nohca_kunit.o
nohca_kunit-y := nohca-core.o $(addprefix kunit/, events_test.o keys_test.o mailbox_test.o \
	queues_test.o rig.o script.o linux/kernel.o linux/suites.o)

ccflags-y += -I$(src)/include -I$(src)/include/uapi -I$(src) -I$(obj)

# Linux 5.15 is still written in C89.
ifneq ($(filter -std=gnu89,$(KBUILD_CFLAGS)),)
ccflags-y += -std=gnu11 -Wno-declaration-after-statement
endif

CFLAGS_$(driver)/linux/trace.o := -I$(src)/$(driver)/linux

# The core keeps kernel locks in opaque storage, and these options make them larger.
ifneq ($(CONFIG_DEBUG_SPINLOCK)$(CONFIG_DEBUG_MUTEXES)$(CONFIG_DEBUG_LOCK_ALLOC)$(CONFIG_PREEMPT_RT),)
ccflags-y += -DNOHCA_SYNC_WORDS=24
endif

# C++ takes the kernel's own flags, so that code generation, mitigations and sanitizers match. It
# leaves out the kernel's headers, which are not C++, and the options that only C knows.
c-only-flags := -nostdinc -I% -include %.h -std=% -fms-extensions -Wno-pointer-sign \
	-W%strict-prototypes -Wmissing-prototypes -Werror=implicit-% -Wold-style-definition \
	-Werror=incompatible-pointer-types -Werror=designated-init -W%declaration-after-statement \
	-W%override-init

# The objtool of Linux 6.1 refuses the cold part of a function whose name is over 128 characters.
no-cold-parts := $(call cc-option,-fno-reorder-blocks-and-partition)

# For arm64, g++ would call libgcc for atomics.
inline-atomics := $(call cc-option,-mno-outline-atomics)

# No debug information: pahole cannot turn C++'s into BTF, and deletes the module when it fails.
cxx_flags = $(filter-out $(c-only-flags),$(c_flags)) -I$(src)/include -I$(src) -std=gnu++23 \
	-ffreestanding -fno-exceptions -fno-rtti -fno-threadsafe-statics -fno-gnu-unique -g0 \
	$(no-cold-parts) $(inline-atomics)

# C++23 needs gcc 12. Ubuntu 22.04 builds its Linux 5.15 with gcc 11, and has g++-12 beside it.
cxx := $(if $(filter 1 2 3 4 5 6 7 8 9 10 11,$(shell $(CC) -dumpversion | cut -d. -f1)),$(CROSS_COMPILE)g++-12,$(CC))

# Before Linux 5.16, objtool's command lacks the semicolon.
quiet_cmd_cxx_o_cpp = CXX $(quiet_modtag) $@
      cmd_cxx_o_cpp = $(cxx) -x c++ $(cxx_flags) -c -o $@ $< \
	$(if $(strip $(cmd_objtool)),; $(filter-out ;,$(cmd_objtool)))

$(obj)/%.o: $(src)/%.cpp FORCE
	$(call if_changed_dep,cxx_o_cpp)

# Each module's C++ is one translation unit. Otherwise the linker drops spare copies of an inline
# function while ftrace's table still points at them. The data path also gets inlined across files.
core-sources := $(wildcard $(src)/$(driver)/core/*.cpp)
firmware-sources := $(wildcard $(addprefix $(src)/, firmware/*.cpp firmware/*/*.cpp \
	$(board)/board/*.cpp))
units := nohca-core nohca-firmware

quiet_cmd_unit = GEN     $@
      cmd_unit = printf '$(pound)include <%s>\n' $(sort $($*-sources:$(src)/%=%)) >$@

$(units:%=$(obj)/%.cpp): $(obj)/nohca-%.cpp: FORCE
	$(call if_changed,unit)

$(units:%=$(obj)/%.o): %.o: %.cpp FORCE
	$(call if_changed_dep,cxx_o_cpp)

targets += $(units:=.cpp)

# Inline functions come in section groups, and the module loader refuses sections of equal name.
ldflags-y += --force-group-allocation

quiet_cmd_check = CHECK   $@
      cmd_check = $(CONFIG_SHELL) $< $(objtree) $(cxx); touch $@

# Before anything is compiled, so that an unfit kernel or compiler gets one message and no other.
$(obj)/nohca-checked: $(src)/scripts/check-kernel.sh FORCE
	$(call if_changed,check)

$(obj)/nohca-probes.h $(units:%=$(obj)/%.o): | $(obj)/nohca-checked
targets += nohca-checked

quiet_cmd_probe = PROBE   $@
      cmd_probe = $(CONFIG_SHELL) $(src)/scripts/probe-kernel.sh $< $@ $(CC) $(c_flags)

$(obj)/nohca-probes.h: $(src)/$(driver)/linux/probes.c $(src)/scripts/probe-kernel.sh FORCE
	$(call if_changed,probe)

$(addprefix $(obj)/,$(nohca-linux) $(soft-linux)): $(obj)/nohca-probes.h
targets += nohca-probes.h
