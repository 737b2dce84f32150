# Where `make rocm` installs hipRTC. The library looks here without being told.
ROCM_PREFIX ?= $(or $(XDG_DATA_HOME),$(HOME)/.local/share)/hipdnn/rocm
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))

.PHONY: build demo test lint bench rocm

build:
	go build -o bin/hipdnnc ./cmd/hipdnnc

demo:
	go run ./examples/convolution

test:
	go test -timeout 20m ./...

# Needs golangci-lint, ruff and mypy.
lint:
	go vet ./...
	CGO_ENABLED=0 go build ./ops ./ir/... ./passes/... ./codegen/... ./format/... ./plan
	golangci-lint run
	ruff check bench
	ruff format --check bench
	mypy bench

# Needs a GPU and PyTorch. Prints the table in docs/performance.md.
bench: build
	bench/table.sh

rocm:
	@test -n "$(CONDA)" || { echo "make rocm needs micromamba, mamba or conda on the PATH" >&2; exit 1; }
	"$(CONDA)" create -y -p "$(ROCM_PREFIX)" --override-channels -c conda-forge hip-runtime-amd=6.3.3
