// Serve embeds a compiled ONNX model, and answers concurrent calls over HTTP. Its binary needs only the GPU's driver.
//
//	hipdnnc compile bert.onnx --dim batch=1..64 --dim seq=1..512 --precision half \
//		--arch gfx942,host -o examples/serve/model/model.plan
//	go run ./examples/serve
//	curl --data-binary @in.safetensors -o out.safetensors localhost:8080
//
// For a package with typed inputs in place of a plan, compile with --emit go.
package main

import (
	"embed"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"time"

	"hipdnn/format/tensorfile"
	"hipdnn/runtime"
)

//go:embed model
var files embed.FS

type service struct {
	model *runtime.Executable
	turns chan struct{} // each running call holds device memory
}

func (s service) answer(body io.Reader) ([]byte, error) {
	data, err := io.ReadAll(body)
	if err != nil {
		return nil, err
	}
	inputs, err := tensorfile.Unmarshal(data)
	if err != nil {
		return nil, err
	}
	s.turns <- struct{}{}
	defer func() { <-s.turns }()
	outputs, err := s.model.Run(inputs) // which takes the batch and the length from the inputs
	if err != nil {
		return nil, err
	}
	return tensorfile.Marshal(outputs)
}

func (s service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch data, err := s.answer(http.MaxBytesReader(w, r.Body, 256<<20)); {
	case errors.Is(err, tensorfile.ErrFormat), errors.Is(err, runtime.ErrBuffer):
		http.Error(w, err.Error(), http.StatusBadRequest)
	case err != nil:
		http.Error(w, err.Error(), http.StatusInternalServerError)
	default:
		_, _ = w.Write(data) // the caller may have gone
	}
}

func serve(address string) error {
	data, err := files.ReadFile("model/model.plan")
	if err != nil {
		return fmt.Errorf("compile a model before you build this program: %w", err)
	}
	model, err := runtime.LoadFile(data, "")
	if err != nil {
		return err
	}
	defer model.Close()
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	fmt.Printf("%s serves at http://%v\n", model.Device().Name, listener.Addr())
	return (&http.Server{Handler: service{model, make(chan struct{}, 4)}, ReadTimeout: time.Minute}).Serve(listener)
}

func main() {
	address := flag.String("listen", "localhost:8080", "address to serve at")
	flag.Parse()
	log.Fatal(serve(*address))
}
