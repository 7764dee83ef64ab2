# Builds and installs wal_delta for the PostgreSQL that PG_CONFIG names. docs/testing.md has the rest.

PG_CONFIG ?= pg_config
CARGO ?= cargo
CARGO_TARGET_DIR ?= target
SUPPORTED_MAJORS := 15 16 17 18

# rustup's cargo comes first, since a distribution's own is usually too old.
export PATH := $(or $(CARGO_HOME),$(HOME)/.cargo)/bin:$(PATH)
export CARGO_TARGET_DIR
MAKEFLAGS += --no-print-directory

ifneq ($(filter test demo,$(MAKECMDGOALS)),)

# These two must start on a machine that has no pg_config yet, so PGXS is left to a second make.
.PHONY: $(MAKECMDGOALS)
.NOTPARALLEL:
test demo:
	@PG_CONFIG='$(PG_CONFIG)' scripts/setup $@
	@$(MAKE) run-$@
$(filter-out test demo,$(MAKECMDGOALS)):
	@$(MAKE) $@

else

PG_CONFIG_PATH := $(shell command -v '$(PG_CONFIG)')
ifeq ($(PG_CONFIG_PATH),)
$(error $(PG_CONFIG) was not found. Install PostgreSQL's server headers, or set PG_CONFIG)
endif
MAJOR := $(shell '$(PG_CONFIG)' --version | sed 's/^[^0-9]*\([0-9]*\).*/\1/')
ifeq ($(filter $(MAJOR),$(SUPPORTED_MAJORS)),)
$(error wal_delta supports PostgreSQL $(SUPPORTED_MAJORS), but $(PG_CONFIG_PATH) belongs to $(MAJOR). \
	Set PG_CONFIG to the pg_config of a supported version)
endif

EXTENSION = wal_delta
DATA = $(wildcard sql/wal_delta--*.sql)

# TEST narrows any suite to the tests whose names contain it.
named = $(foreach name,$(sort $(basename $(notdir $(1)))),$(if $(TEST),$(if $(findstring $(TEST),$(name)),$(name)),$(name)))
REGRESS = $(strip $(call named,$(filter-out $(DATA),$(wildcard sql/*.sql))))
ISOLATION = $(strip $(call named,$(wildcard specs/*.spec)))
REGRESS_OPTS = --load-extension=wal_delta $(if $(RESULTS),--outputdir='$(RESULTS)')
ISOLATION_OPTS = --load-extension=wal_delta $(if $(RESULTS),--outputdir='$(RESULTS)')
EXTRA_CLEAN = $(CARGO_TARGET_DIR)

PGXS := $(shell '$(PG_CONFIG)' --pgxs)
include $(PGXS)

# PGXS names the compiler that built the server, which need not be installed here.
unexport CC CFLAGS

# ---- Building and installing ----

# "release" is for use and for measuring. "checked" has assertions, #[pg_test] functions and pause points.
CARGO_PROFILE ?= release
BUILD_DIR ?= $(CARGO_TARGET_DIR)/pg$(MAJOR)
LIBRARY = $(BUILD_DIR)/$(CARGO_PROFILE)/libwal_delta.so
WRITES_LIBRARY = $(CARGO_TARGET_DIR)/$(CARGO_PROFILE)/libwal_delta_writes.so

export PGRX_PG_CONFIG_PATH := $(abspath $(PG_CONFIG_PATH))
FOR_MAJOR = --target-dir '$(BUILD_DIR)' --no-default-features --features pg$(MAJOR)
# Naming lab resolves dependencies' features as `cargo test` does, which saves building pgrx twice.
CHECKED_BUILD = $(FOR_MAJOR) --profile checked -p wal_delta -p lab
TEST_BUILD = $(CHECKED_BUILD) --features pg_test
RELEASE_BUILD = $(FOR_MAJOR) --profile $(CARGO_PROFILE) -p wal_delta

# conda-forge's headers of 18 include <xlocale.h>, which glibc has dropped and whose contents are not needed.
ifneq ($(shell grep -s 'define HAVE_XLOCALE_H' '$(includedir_server)/pg_config.h'),)
ifeq ($(wildcard /usr/include/xlocale.h),)
HEADER_STUB = $(BUILD_DIR)/include/xlocale.h
export C_INCLUDE_PATH := $(abspath $(dir $(HEADER_STUB)))$(if $(C_INCLUDE_PATH),:$(C_INCLUDE_PATH))
$(HEADER_STUB):
	@mkdir -p $(@D) && touch $@
endif
endif

.PHONY: libraries install-libraries uninstall-libraries
all: libraries
install: install-libraries
uninstall: uninstall-libraries

# `sudo make install` installs what `make` has built, since root seldom has the user's Rust.
libraries: $(HEADER_STUB)
ifeq ($(and $(SUDO_USER),$(filter install,$(MAKECMDGOALS)),$(wildcard $(LIBRARY)),$(filter 0,$(MAKELEVEL))),)
	$(CARGO) build --lib $(if $(filter checked,$(CARGO_PROFILE)),$(TEST_BUILD),$(RELEASE_BUILD))
	$(CARGO) build --lib --profile $(CARGO_PROFILE) -p wal_delta_writes
endif

install-libraries: libraries
	$(MKDIR_P) '$(DESTDIR)$(pkglibdir)'
	$(INSTALL_SHLIB) '$(LIBRARY)' '$(DESTDIR)$(pkglibdir)/wal_delta.so'
	$(INSTALL_SHLIB) '$(WRITES_LIBRARY)' '$(DESTDIR)$(pkglibdir)/wal_delta_writes.so'

uninstall-libraries:
	rm -f '$(DESTDIR)$(pkglibdir)/wal_delta.so' '$(DESTDIR)$(pkglibdir)/wal_delta_writes.so'

# ---- Packages ----

DIST ?= dist
PACKAGE_DIR = $(abspath $(BUILD_DIR))/package

.PHONY: package test-packages
package:
	@rm -rf '$(PACKAGE_DIR)/root' '$(PACKAGE_DIR)/root.tar'
	@$(MAKE) -s install DESTDIR='$(PACKAGE_DIR)/root'
	@scripts/package '$(PG_CONFIG)' '$(PACKAGE_DIR)/root' '$(DIST)'

test-packages:
	@rm -rf '$(PACKAGE_DIR)'
	@$(MAKE) package DIST='$(PACKAGE_DIR)'
	scripts/test-packages '$(PG_CONFIG_PATH)' $(CARGO_PROFILE) '$(BUILD_DIR)' '$(PACKAGE_DIR)'

# ---- Private copies of the installation ----

# Outside the checkout, which the servers' user may not be allowed to read.
STAGE ?= $(or $(TMPDIR),/tmp)/wal_delta-stage-$(shell echo "$$(id -u) $(CURDIR)" | cksum | cut -d' ' -f1)
staged = $(abspath $(STAGE))/$(1)$(bindir)/pg_config

define stage
@scripts/stage '$(PG_CONFIG)' '$(abspath $(STAGE))' $(1) >&2
@$(MAKE) -s install CARGO_PROFILE=$(1) DESTDIR='$(abspath $(STAGE))/$(1)' >&2
@echo '$(call staged,$(1))'
endef

.PHONY: stage stage-release
stage:
	$(call stage,checked)
	@$(MAKE) -s $(CALLER)_plt.so $(CALLER)_got.so >&2
stage-release:
	$(call stage,release)

# The tests' stand-in for another extension, with writable imports and with read-only ones.
CALLER = $(abspath $(STAGE))/checked$(pkglibdir)/heap_caller
CALLER_SOURCE = lab/tests/cluster/extensions/heap_caller.c
CALLER_FLAGS = -D_GNU_SOURCE -Wall -Werror -isystem '$(includedir_server)' -isystem '$(includedir)'
$(CALLER)_plt.so: BINDING = -Wl,-z,lazy
$(CALLER)_got.so: BINDING = -fno-plt -Wl,-z,relro,-z,now
$(CALLER)_%.so: $(CALLER_SOURCE) $(HEADER_STUB)
	cc -shared -fPIC $(CALLER_FLAGS) $(BINDING) -o '$@' $<

# ---- Tests, lints and the demo ----

LAB = --profile checked -p lab
STAGED = PG_CONFIG='$(call staged,checked)'
SUITE_RESULTS = $(abspath $(BUILD_DIR))/$@

# Runs `make installcheck` with the variables $(1) against a throwaway server, and shows any differences.
define installcheck
@rm -rf '$(SUITE_RESULTS)' && mkdir -p '$(SUITE_RESULTS)'
$(STAGED) $(CARGO) run -q $(LAB) --bin with-cluster -- \
	$(MAKE) -s installcheck $(STAGED) RESULTS='$(SUITE_RESULTS)' $(1) \
	|| { cat '$(SUITE_RESULTS)/regression.diffs'; exit 1; }
endef

.PHONY: run-test run-demo test-unit test-misuse test-server test-pg test-regress test-isolation test-cluster lint lint-major
.NOTPARALLEL:
run-test: test-unit test-misuse test-server
test-server: test-pg test-regress test-isolation test-cluster

test-unit:
	$(CARGO) test --profile checked -p wal_delta_storage -p wal_delta_writes -- $(TEST)
	$(CARGO) test $(LAB) --features bench --bin bench -- $(TEST)
	$(CARGO) test $(LAB) --doc -- $(TEST)

test-misuse: $(HEADER_STUB)
	$(CARGO) check --lib $(CHECKED_BUILD) --features misuse --message-format short 2>&1 | scripts/test-misuse

test-pg: stage
	$(STAGED) $(CARGO) test --lib $(TEST_BUILD) -- $(TEST)

test-regress: stage
	$(call installcheck,ISOLATION=)

test-isolation: stage
	$(call installcheck,REGRESS=)

test-cluster: stage
	$(STAGED) CARGO='$(CARGO)' scripts/test-cluster $(TEST)

# What users install: the tarball of the release build, which has no assertions and is optimised as a whole.
.PHONY: test-release
test-release: STAGED = PG_CONFIG='$(call staged,packaged)'
test-release:
	@rm -rf '$(PACKAGE_DIR)'
	@$(MAKE) package CARGO_PROFILE=release DIST='$(PACKAGE_DIR)'
	@scripts/stage '$(PG_CONFIG)' '$(abspath $(STAGE))' packaged
	tar --extract --file '$(PACKAGE_DIR)'/*.tar.gz --directory '$(PACKAGE_DIR)'
	'$(PACKAGE_DIR)'/wal_delta-*/install '$(call staged,packaged)'
	$(call installcheck,ISOLATION=)
	$(call installcheck,REGRESS=)
	$(STAGED) CARGO='$(CARGO)' scripts/test-cluster $(or $(TEST),torn)

# CONTRIBUTING.md explains SOURCE and SUITE.
SUITE ?= regress
.PHONY: test-core
test-core: stage
	@rm -rf '$(SUITE_RESULTS)'
	for method in heap wal_delta; do \
		$(STAGED) $(CARGO) run -q $(LAB) --bin with-cluster -- \
			scripts/core-suite '$(SOURCE)' '$(SUITE)' $$method '$(SUITE_RESULTS)'/$$method '$(call staged,checked)' \
			|| exit; \
	done
	cd '$(SUITE_RESULTS)' && diff -ru heap wal_delta

run-demo: stage-release
	@PG_CONFIG='$(call staged,release)' $(CARGO) run -q $(LAB) --bin demo

# docs/performance.md explains ONLY, QUICK and BENCH_FLAGS.
.PHONY: bench
bench:
	@$(MAKE) -s stage-release >/dev/null
	@PG_CONFIG='$(call staged,release)' $(CARGO) run -q $(LAB) --features bench --bin bench -- \
		--out '$(CARGO_TARGET_DIR)/bench' $(if $(ONLY),--only '$(ONLY)') $(if $(QUICK),--quick) $(BENCH_FLAGS)

lint: lint-major
	$(CARGO) fmt --all --check
	$(CARGO) clippy --profile checked --workspace --exclude wal_delta --features lab/bench --all-targets -- -D warnings
	$(CARGO) fmt --manifest-path fuzz/Cargo.toml --check
	@# Nothing is linked, so naming any library spares compiling libFuzzer.
	CUSTOM_LIBFUZZER_PATH=unused/libfuzzer.a $(CARGO) clippy --manifest-path fuzz/Cargo.toml --all-targets -- -D warnings
	clang-tidy --quiet --warnings-as-errors='*' $(CALLER_SOURCE) -- $(CALLER_FLAGS)
	scripts/check-imports src/lib.rs storage/src/lib.rs
	shellcheck .ci/run scripts/*

# Both with and without the test-only code, since each can leave something of the other unused.
lint-major: $(HEADER_STUB)
	$(CARGO) clippy --lib $(CHECKED_BUILD) -- -D warnings
	$(CARGO) clippy --all-targets $(TEST_BUILD) -- -D warnings

endif
