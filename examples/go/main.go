// Classifies each line of stdin with a C export. Copy this folder's files into the export's, where
// cgo compiles the sources beside them:
//
//	go run . model.alberti
package main

/*
#cgo LDFLAGS: -lm -pthread
#include <stdlib.h>
#include "alberti.h"
*/
import "C"

import (
	"bufio"
	"encoding/json"
	"errors"
	"log"
	"os"
	"unsafe"
)

// A Classifier may be used by any number of goroutines at once.
type Classifier struct{ model *C.alberti_model }

// An Answer has no label if the model abstains.
type Answer struct {
	Label string  `json:"label"`
	Score float64 `json:"score"`
}

func Load(path string) (*Classifier, error) {
	bytes, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if len(bytes) == 0 {
		return nil, errors.New(path + " is empty")
	}
	var failure C.alberti_error
	model := C.alberti_load(unsafe.Pointer(&bytes[0]), C.size_t(len(bytes)), &failure)
	if model == nil {
		return nil, errors.New(C.GoString(&failure.message[0]))
	}
	if C.alberti_describe(model).task != C.ALBERTI_CLASSIFY {
		C.alberti_free(model)
		return nil, errors.New(path + " is not a classifier")
	}
	return &Classifier{model}, nil
}

func (c *Classifier) Close() { C.alberti_free(c.model) }

func (c *Classifier) Predict(text string) (Answer, error) {
	// C may not be given a struct that points to Go's memory, so the text is copied.
	input := C.alberti_text{text: C.CString(text), size: C.size_t(len(text))}
	defer C.free(unsafe.Pointer(input.text))
	var answer C.alberti_answer
	if status := C.alberti_predict(c.model, &input, 1, nil, &answer); status != C.ALBERTI_OK {
		return Answer{}, errors.New(C.GoString(C.alberti_explain(status)))
	}
	defer C.alberti_free_answers(&answer, 1)
	return Answer{C.GoString(answer.label), float64(answer.score)}, nil
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("Usage: go run . model.alberti < texts.txt")
	}
	classifier, err := Load(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	defer classifier.Close()
	lines, output := bufio.NewScanner(os.Stdin), json.NewEncoder(os.Stdout)
	lines.Buffer(nil, 1<<30)
	for lines.Scan() {
		answer, err := classifier.Predict(lines.Text())
		if err == nil {
			err = output.Encode(answer)
		}
		if err != nil {
			log.Fatal(err)
		}
	}
	if err := lines.Err(); err != nil {
		log.Fatal(err)
	}
}
