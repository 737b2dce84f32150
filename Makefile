# Where `make rocm` installs hipRTC. The library looks here without being told.
ROCM_PREFIX ?= $(or $(XDG_DATA_HOME),$(HOME)/.local/share)/hipdnn/rocm
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))

PREFIX ?= /usr/local
OUT ?= bin
PYTHON ?= python3

.PHONY: build library plugin install dist wheel demo test lint bench rocm

build:
	go build -o "$(OUT)/hipdnnc" ./cmd/hipdnnc

library:
	go build -buildmode=c-shared -ldflags='-s -extldflags=-Wl,-soname,libhipdnn_go.so' -o "$(OUT)/libhipdnn_go.so" ./capi/library
	rm -f "$(OUT)/libhipdnn_go.h"

# For hipDNN itself: copy it into hipdnn_plugins/engines beside libhipdnn_backend.so.
plugin:
	go build -buildmode=c-shared -ldflags=-s -o "$(OUT)/libhipdnn_go_plugin.so" ./capi/plugin
	rm -f "$(OUT)/libhipdnn_go_plugin.h"

install: build library plugin
	install -D -t "$(DESTDIR)$(PREFIX)/bin" "$(OUT)/hipdnnc"
	install -D -t "$(DESTDIR)$(PREFIX)/lib" "$(OUT)/libhipdnn_go.so" "$(OUT)/libhipdnn_go_plugin.so"
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/include/hipdnn_go" capi/include/hipdnn_go/*.h capi/include/hipdnn_go/*.hpp
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/include/hipdnn_go/frontend" capi/include/hipdnn_go/frontend/*.hpp
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/lib/pkgconfig" capi/hipdnn_go.pc
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/lib/cmake/hipdnn_go" capi/hipdnn_go-config.cmake
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/share/hipdnn_go" LICENSE format/graphbin/graph.fbs internal/abi/wire/engine.fbs

dist:
	rm -rf "$(OUT)/hipdnn_go"
	$(MAKE) install DESTDIR= PREFIX="$(OUT)/hipdnn_go"
	tar -C "$(OUT)" -czf "$(OUT)/hipdnn_go-linux-$$(go env GOARCH).tar.gz" hipdnn_go

# Needs pip and setuptools.
wheel:
	$(PYTHON) -m pip wheel -q --no-deps --no-build-isolation -w "$(OUT)" .

demo:
	go run ./examples/convolution

test:
	go test -vet=off -timeout 30m ./...
	go test -vet=off -buildmode=default -race -run Concurrent ./test/stress

# Needs golangci-lint, clang-format, ruff and mypy.
lint:
	go vet ./...
	CGO_ENABLED=0 go build ./ops ./ir/... ./passes/... ./codegen/... ./format/... ./plan
	golangci-lint run
	clang-format --dry-run --Werror $$(find capi codegen examples internal jit runtime test -name '*.[ch]' -o -name '*.[ch]pp')
	ruff check bench python setup.py
	ruff format --check bench python setup.py
	mypy bench python/hipdnn_go setup.py

# Needs a GPU and PyTorch. Prints the table in docs/performance.md.
bench: build
	bench/table.sh

rocm:
	@test -n "$(CONDA)" || { echo "make rocm needs micromamba, mamba or conda on the PATH" >&2; exit 1; }
	"$(CONDA)" create -y -p "$(ROCM_PREFIX)" --override-channels -c conda-forge hip-runtime-amd=6.3.3
