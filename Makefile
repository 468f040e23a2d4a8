# Each target installs the Debian packages that it needs, if they are missing. Plain CMake works
# too, and installs nothing: see CMakePresets.json.

BUILD_PACKAGES := g++ cmake ninja-build ccache flatbuffers-compiler libflatbuffers-dev libhwy-dev \
	libprotozero-dev libfmt-dev libcli11-dev nlohmann-json3-dev libmbedtls-dev opencl-c-headers \
	libutfcpp-dev libutf8proc-dev libfast-float-dev libstb-dev libminizip-dev zlib1g-dev libspeexdsp-dev
TEST_PACKAGES := libgtest-dev libgmock-dev python3-dev python3-venv git file dpkg-dev pkgconf pocl-opencl-icd \
	ocl-icd-libopencl1 openssh-client openssh-server
# Ubuntu has Chromium only as a snap. Without a browser, the tests of the HTML pages skip.
TEST_PACKAGES += $(shell grep -qsx ID=ubuntu /etc/os-release || echo chromium)
CLANG_PACKAGES := clang-14 libclang-rt-14-dev clang-format-14 clang-tidy-14

PYTHON ?= python3
VENV := $(CURDIR)/.venv
# The default of two more jobs than cores only costs memory here.
export CMAKE_BUILD_PARALLEL_LEVEL ?= $(shell nproc)
FUZZ_SECONDS ?= 600

.PHONY: build setup demo test test-build test-sanitizers fuzz agent-aarch64 agent-android sdk \
	sdk-aarch64 wheel test-wheel test-compilers bench bench-board bench-all lint format package clean
.NOTPARALLEL:

build: setup
	@cmake --preset release --log-level=WARNING >/dev/null
	@cmake --build build --target lamina lamina-agent >&2

setup:
	@scripts/install-packages.sh $(BUILD_PACKAGES)

demo: build
	@build/bin/lamina profile demo:resnet18

$(VENV)/installed: tests/python/requirements.txt
	@scripts/install-packages.sh python3-dev python3-venv
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --requirement $<
	@touch $@

test-build: setup $(VENV)/installed
	@scripts/install-packages.sh $(TEST_PACKAGES)
	cmake --preset test --log-level=WARNING -DLAMINA_PYTHON=ON -DPython_EXECUTABLE=$(VENV)/bin/python >/dev/null
	cmake --build build

test: test-build
	ctest --test-dir build --output-on-failure --no-tests=error --parallel $(CMAKE_BUILD_PARALLEL_LEVEL)
	scripts/agent-aarch64.sh --test
	scripts/build-released.sh >/dev/null
	$(VENV)/bin/pytest --quiet --numprocesses auto

# The C++ tests and a short run of each fuzzer under ASan and UBSan, and the threads under TSan.
test-sanitizers: setup $(VENV)/installed
	@scripts/install-packages.sh $(TEST_PACKAGES) $(CLANG_PACKAGES)
	scripts/sanitize.sh

fuzz: test-build
	@scripts/install-packages.sh $(TEST_PACKAGES) $(CLANG_PACKAGES)
	scripts/fuzz.sh --seconds $(FUZZ_SECONDS)
	scripts/differential.sh $(FUZZ_SECONDS)

agent-aarch64:
	@scripts/agent-aarch64.sh

agent-android: setup
	@scripts/agent-android.sh

# With PROGRAMS="a.lam b.lam", these two hold only what those programs call.
sdk: setup
	@cmake --preset release --log-level=WARNING >/dev/null
	@cmake --build build --target lamina-select >&2
	@scripts/assemble-sdk.sh build build/sdk/$(shell uname -m)$(if $(PROGRAMS),-selected) $(PROGRAMS)

sdk-aarch64:
	@scripts/agent-aarch64.sh --sdk
	@scripts/assemble-sdk.sh build/aarch64 build/sdk/aarch64$(if $(PROGRAMS),-selected) $(PROGRAMS)

wheel: setup agent-aarch64
	@scripts/install-packages.sh python3-dev python3-venv
	@PYTHON=$(PYTHON) scripts/wheel.sh

test-wheel: wheel $(VENV)/installed
	@scripts/install-packages.sh qemu-user
	WHEEL_PYTHON=$(PYTHON) $(VENV)/bin/pytest --quiet tests/wheel

# The library and its kernel tests, with conda-forge's newest GCC and Clang.
test-compilers: setup
	@scripts/install-packages.sh libgtest-dev libgmock-dev
	scripts/test-compilers.sh

bench: build
	@benchmarks/run.sh

bench-board: build agent-aarch64
	@benchmarks/run.sh --board "$(or $(REMOTE),$(error name the board, as in REMOTE=ssh://pi@board))" $(MODELS)

bench-all: build
	@benchmarks/run.sh --all

lint: setup $(VENV)/installed
	@scripts/install-packages.sh libgtest-dev libgmock-dev $(CLANG_PACKAGES)
	scripts/lint.sh

format: $(VENV)/installed
	@scripts/install-packages.sh clang-format-14
	scripts/lint.sh --fix-format

package: build
	@scripts/install-packages.sh dpkg-dev file
	cmake --build build --target package

clean:
	rm -rf build build-wheel dist
