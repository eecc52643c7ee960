package main

import (
	"fmt"
	"go/ast"
	"go/constant"
	"go/parser"
	"go/token"
	gotypes "go/types"
	"log"
	"os"
	"regexp"
	"slices"
	"strings"
)

// sharedConstants names constants that Go declares and C needs too.
type sharedConstants struct {
	file   string // that declares them
	name   string // of one constant, or of a type that stands for all its constants
	prefix string // of their names in C, after GS_
}

var (
	elements     = sharedConstants{"impl/memory/element.go", "Element", ""}
	reductionOps = sharedConstants{"impl/memory/element.go", "Reduction", ""}
	entryEnums   = []sharedConstants{
		elements,
		reductionOps,
		{"impl/memory/atomic.go", "AtomicOp", ""},
		{"impl/route/context.go", "Completion", ""},
		{"impl/transfer.go", "Direction", ""},
		{"impl/ivar/condition.go", "Quorum", ""},
		{"impl/collective/call.go", "Kind", ""},
		{"impl/collective/call.go", "SyncSignature", ""},
		{"impl/collective/exchange.go", "Pattern", ""},
		{"impl/collective/group.go", "Capacity", "PAYLOAD_"},
		{"impl/memory/memory.go", "Segment", "SEGMENT_"},
		{"impl/transport/batch.go", "BatchCapacity", ""},
		{"impl/transport/batch.go", "BatchBusy", ""},
		{"impl/route/outstanding.go", "SomethingStarted", ""},
		{"impl/lock/lock.go", "Queued", "LOCK_"},
		{"impl/bootstrap/control/message.go", "Abort", "CONTROL_"},
		{"impl/profile/record.go", "Kind", "KIND_"},
		{"impl/profile/watcher.go", "Place", ""},
		{"impl/profile/watcher.go", "Effect", "EFFECT_"},
		{"capi/cann/log.go", "Level", "LOG_"},
	}
)

// constantsIn returns a Go file's constants that have a name or a type, in the order of their declaration. It reads
// only that file, which needs no build of its package.
func constantsIn(file, name string) []*gotypes.Const {
	text, err := os.ReadFile(file)
	if err != nil {
		log.Fatal(err)
	}
	files := token.NewFileSet()
	syntax, err := parser.ParseFile(files, file, text, 0)
	if err != nil {
		log.Fatal(err)
	}
	// All that the file takes from other files is an error here, and its constants depend on none of that.
	checked, _ := (&gotypes.Config{IgnoreFuncBodies: true, Error: func(error) {}}).Check("", files, []*ast.File{syntax}, nil)
	var found []*gotypes.Const
	for _, declared := range checked.Scope().Names() {
		if c, ok := checked.Scope().Lookup(declared).(*gotypes.Const); ok && (declared == name || c.Type().String() == name) {
			found = append(found, c)
		}
	}
	if found == nil || slices.ContainsFunc(found, func(c *gotypes.Const) bool { return c.Val().Kind() != constant.Int }) {
		log.Fatalf("%s declares no integer constants by the name %s", file, name)
	}
	slices.SortFunc(found, func(a, b *gotypes.Const) int { return int(a.Pos() - b.Pos()) })
	return found
}

// goConstant gives a public header's template one value.
func goConstant(file, name string) string { return constantsIn(file, name)[0].Val().String() }

var wordStart = regexp.MustCompile(`([a-z])([A-Z])`)

// enums writes a header with one enum for each row.
func enums(rows ...sharedConstants) string {
	var out strings.Builder
	out.WriteString(notice + "#pragma once\n")
	for _, row := range rows {
		fmt.Fprintf(&out, "\n/* %s, in %s */\nenum {\n", row.name, row.file)
		for _, c := range constantsIn(row.file, row.name) {
			fmt.Fprintf(&out, "    GS_%s%s = %s,\n", row.prefix, strings.ToUpper(wordStart.ReplaceAllString(c.Name(), "${1}_$2")), c.Val())
		}
		out.WriteString("};\n")
	}
	return out.String()
}
