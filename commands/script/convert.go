package script

import (
	"bytes"
	"iter"
	"math"
	"strconv"
	"strings"

	"github.com/cairndb/cairn/commands/lua"
	"github.com/cairndb/cairn/compat/num"
	"github.com/cairndb/cairn/compat/resp"
)

// tagged returns a table whose one field says what kind of reply it stands for.
func tagged(kind string, v lua.Value) *lua.Table {
	t := lua.NewTable(0, 2)
	t.RawSetString(kind, v)
	return t
}

func errorTable(message string) *lua.Table { return tagged("err", lua.String(message)) }

// countedField marks an error that is in the statistics already. Scripts can see it, as in Redis.
const countedField = "ignore_error_stats_update"

var lineBreaks = strings.NewReplacer("\r", " ", "\n", " ")

// countedError is a command's error as a script sees it.
func countedError(message string) *lua.Table {
	t := errorTable(lineBreaks.Replace(strings.Trim(message, "\r\n")))
	t.RawSetString(countedField, lua.True)
	return t
}

func isCounted(t *lua.Table) bool { return t.RawGetString(countedField) == lua.True }

// entries ranges over a table in the order of pairs.
func entries(t *lua.Table) iter.Seq2[lua.Value, lua.Value] {
	return func(yield func(k, v lua.Value) bool) {
		for k, v := t.Next(lua.Nil); k != lua.Nil && yield(k, v); k, v = t.Next(k) {
			continue
		}
	}
}

// toValue converts the first reply in encoded, which a resp.Writer wrote, and returns what follows it.
func toValue(encoded []byte) (v lua.Value, rest []byte) {
	end := bytes.IndexByte(encoded, '\r')
	kind, line, rest := encoded[0], encoded[1:end], encoded[end+2:]
	switch kind {
	case '+':
		return tagged("ok", lua.String(line)), rest
	case '-':
		return countedError(string(line)), rest
	case '_':
		return lua.Nil, rest
	case '#':
		return lua.Bool(line[0] == 't'), rest
	case '(':
		return tagged("big_number", lua.String(line)), rest
	case ',':
		f, _ := strconv.ParseFloat(string(line), 64)
		return tagged("double", lua.Number(f)), rest
	}

	n, _ := num.ParseInt(line)
	switch {
	case kind == ':':
		return lua.Number(n), rest
	case n < 0:
		return lua.False, rest
	case kind == '$':
		return lua.String(rest[:n]), rest[n+2:]
	case kind == '=':
		t := tagged("string", lua.String(rest[len("txt:"):n]))
		t.RawSetString("format", lua.String(rest[:len("txt")]))
		return tagged("verbatim_string", t), rest[n+2:]
	case kind == '%':
		t, rest := toTable(int(n), rest, toValue)
		return tagged("map", t), rest
	case kind == '~':
		t, rest := toTable(int(n), rest, func(rest []byte) (lua.Value, []byte) { return lua.True, rest })
		return tagged("set", t), rest
	}
	t := lua.NewTable(int(n), 0)
	for i := range int(n) {
		v, rest = toValue(rest)
		t.RawSetInt(i+1, v)
	}
	return t, rest
}

// toTable converts n keys, and has value read what belongs to each.
func toTable(n int, rest []byte, value func([]byte) (lua.Value, []byte)) (*lua.Table, []byte) {
	t := lua.NewTable(0, n)
	for range n {
		var k, v lua.Value
		k, rest = toValue(rest)
		v, rest = value(rest)
		t.RawSet(k, v)
	}
	return t, rest
}

const (
	// maxResultDepth is where Redis runs out of Lua stack in a nested list.
	maxResultDepth = 7995
	// maxResultBytes stops tables that share their parts from spelling out an endless reply.
	maxResultBytes = 1 << 30

	tooDeep = "ERR reached lua stack limit"
	tooBig  = "ERR the script's reply would be larger than 1 GB"
)

// resultWriter writes what a script returned.
type resultWriter struct {
	host     Host
	out      *resp.Writer
	booleans bool // the script has chosen RESP3

	start     int
	wasDeep   bool
	abandoned string // why the reply is to be replaced by an error
}

func (w *resultWriter) writeResult(v lua.Value) {
	w.start = w.out.Len()
	if w.write(v, 0); w.abandoned != "" {
		w.out.Truncate(w.start)
		w.writeError(w.abandoned, false)
	}
}

func (w *resultWriter) writeError(message string, counted bool) {
	w.host.Failed(message, counted)
	w.out.Error(message)
}

func (w *resultWriter) write(v lua.Value, depth int) {
	switch {
	case w.abandoned != "":
		return
	case w.out.Len()-w.start > maxResultBytes:
		w.abandoned = tooBig
		return
	case depth >= maxResultDepth:
		// One cycle ends in an error, as in Redis. Two would multiply at every level.
		if w.wasDeep {
			w.abandoned = tooDeep
			return
		}
		w.wasDeep = true
		w.writeError(tooDeep, false)
		return
	}
	switch v := v.(type) {
	case lua.String:
		w.out.BulkString(string(v))
	case lua.Number:
		w.out.Int(lua.ToInt64(float64(v)))
	case lua.Bool:
		switch {
		case w.booleans:
			w.out.Bool(bool(v))
		case bool(v):
			w.out.Int(1)
		default:
			w.out.Null()
		}
	case *lua.Table:
		if !w.writeTagged(v, depth+1) {
			w.writeList(v, depth+1)
		}
	default:
		w.out.Null()
	}
}

func (w *resultWriter) writeList(t *lua.Table, depth int) {
	n := 0
	for lua.Index(t, n+1) != lua.Nil {
		n++
	}
	w.out.Array(n)
	for i := 1; i <= n && w.abandoned == ""; i++ {
		w.write(lua.Index(t, i), depth)
	}
}

// writeTagged writes a table that stands for some other reply than a list, and reports whether it did.
func (w *resultWriter) writeTagged(t *lua.Table, depth int) bool {
	if message, ok := t.RawGetString("err").(lua.String); ok {
		w.writeError(beforeNUL(string(message)), isCounted(t))
	} else if status, ok := t.RawGetString("ok").(lua.String); ok {
		w.out.Status(beforeNUL(string(status)))
	} else if f, ok := t.RawGetString("double").(lua.Number); ok {
		w.writeDouble(float64(f))
	} else if digits, ok := t.RawGetString("big_number").(lua.String); ok {
		w.out.BigNumber(lineBreaks.Replace(string(digits)))
	} else if format, text, ok := verbatimParts(t); ok {
		w.out.VerbatimAs(format, text)
	} else if pairs, ok := t.RawGetString("map").(*lua.Table); ok {
		w.out.Map(countEntries(pairs))
		for k, v := range entries(pairs) {
			w.write(k, depth)
			w.write(v, depth)
		}
	} else if members, ok := t.RawGetString("set").(*lua.Table); ok {
		w.out.Set(countEntries(members))
		for k := range entries(members) {
			w.write(k, depth)
		}
	} else {
		return false
	}
	return true
}

func (w *resultWriter) writeDouble(f float64) {
	if math.IsNaN(f) {
		w.out.DoubleText([]byte("nan"))
	} else {
		w.out.Double(f)
	}
}

// verbatimParts returns the format, cut or padded to three bytes, and the text of a verbatim string.
func verbatimParts(t *lua.Table) (format, text string, ok bool) {
	parts, ok := t.RawGetString("verbatim_string").(*lua.Table)
	if !ok {
		return "", "", false
	}
	f, hasFormat := parts.RawGetString("format").(lua.String)
	s, hasText := parts.RawGetString("string").(lua.String)
	return (beforeNUL(string(f)) + "   ")[:3], string(s), hasFormat && hasText
}

func countEntries(t *lua.Table) (n int) {
	for range entries(t) {
		n++
	}
	return n
}
