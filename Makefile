# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Plain `make` builds the modules for KDIR with this machine's compiler, and `make install` all of nohca.
# The other targets run in Debian roots of their own.

KDIR ?= /lib/modules/$(shell uname -r)/build
PREFIX ?= /usr/local
LAB := scripts/lab
MINUTES ?= 20
SEEDS ?= 1000000

.PHONY: modules modules_install clean demo check test test-full lint format kunit bench soak
.PHONY: fuzz seeds coverage install uninstall deb dist test-install test-dist test-arm64 test-libvirt test-unwinding
.NOTPARALLEL:

modules modules_install:
	@scripts/check-kernel.sh $(KDIR)
	$(MAKE) -C $(KDIR) M=$(CURDIR) $@

install uninstall:
	@scripts/install $@ '$(PREFIX)'

deb:
	@scripts/build-debs $(RELEASES)

dist:
	@scripts/dist $(MACHINES)

clean:
	rm -rf build
	if [ -d $(KDIR) ]; then $(MAKE) -C $(KDIR) M=$(CURDIR) clean; fi

demo:
	@scripts/demo

check:
	@$(LAB) exec -- scripts/test quick

test:
	@$(LAB) exec -- scripts/test

test-full:
	@$(LAB) exec -- scripts/test full

test-install test-dist test-arm64 test-libvirt: test-%:
	@$(LAB) exec $(addprefix --package=,$(file <tests/$*/packages.txt)) -- pytest --verbose tests/$* $(ARGS)

test-unwinding:
	@$(LAB) exec -- pytest --verbose tests/guest/test_unwinding.py

lint:
	@$(LAB) exec -- scripts/lint

format:
	@$(LAB) exec -- scripts/lint --fix clang-format

fuzz:
	@$(LAB) exec -- scripts/fuzz --minutes '$(MINUTES)' $(TARGETS)

seeds:
	@$(LAB) exec -- scripts/fuzz --seeds '$(SEEDS)'

coverage:
	@$(LAB) exec -- scripts/coverage

kunit:
	@$(LAB) exec -- scripts/kunit

FAULTS ?= 1000
SEED ?= 1
soak:
	@$(LAB) exec -- env PYTHONPATH=scripts tests/guest/soak.py $(FAULTS) $(SEED)

bench:
	@$(LAB) exec -- env PYTHONPATH=scripts:tests/guest:tests/process tests/bench/bench.py
