//go:build linux

package main

import (
	"crypto/sha1"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// widthCase is some commands that are sent together, and timed as one:
//
//	label: SADD $k [ $n ] -> 10; SREM $k [ $n ] -> 10
//
// Without a label it is named for its commands. Words in brackets are repeated ten times, or twice after
// "[2", each time with other picks. The reply follows the arrow: one of replyNames, or that very integer.
// A word with $ is a pick, which is the same throughout one run of the case:
//
//	$k a key                $j one that shares about half of its elements
//	$t a key for results    $u a key that does not exist
//	$m a member of $k       $f it as a field, $d as an integer, $o as a stream's id, $l as a lexical bound
//	$n a new member         $g it as a field, $z as an integer
//	$s the score of $m      $x and $y its position
//	$i a rank in $k         $e the ninth rank after it, $b a bit that is as far into a string, $c the number of elements
//	$v a value              $w all the members of $k, as one string
type widthCase struct {
	name     string
	commands []template
}

// template is one command. It repeats words[from:to].
type template struct {
	words             []string
	from, to, repeats int
	want              want
}

var replyNames = map[string]want{
	"ok": {form: formWord}, "int": between(math.MinInt, math.MaxInt), "text": anyText, "value": anyValue,
	"array": anyArray, "some": {formArray, 1, math.MaxInt}, "values": someValues,
}

func digest(script string) string { return fmt.Sprintf("%x", sha1.Sum([]byte(script))) }

func parseCases(lines string) (cases []widthCase) {
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		label, text, labelled := strings.Cut(strings.TrimSpace(line), ": ")
		if !labelled {
			text = label
		}
		commands := parseTemplates(text)
		if !labelled {
			label = strings.ToLower(strings.Join(namesOf(commands, func(t template) string { return t.words[0] }), "+"))
		}
		cases = append(cases, widthCase{label, commands})
	}
	return cases
}

func caseNames() (all names) {
	for _, f := range families {
		all = append(all, namesOf(parseCases(f.cases+f.wearing), func(w widthCase) string { return w.name })...)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func parseTemplates(text string) (commands []template) {
	for command := range strings.SplitSeq(text, ";") {
		words, reply, ok := strings.Cut(command, " -> ")
		if !ok {
			continue
		}
		t := template{want: replyNames[reply]}
		if n, err := strconv.Atoi(reply); err == nil {
			t.want = integer(n)
		}
		for _, word := range strings.Fields(words) {
			switch {
			case word == "[":
				t.from, t.repeats = len(t.words), 10
			case word == "[2":
				t.from, t.repeats = len(t.words), 2
			case word == "]":
				t.to = len(t.words)
			case word[0] == '@':
				t.words = append(t.words, digest(widthScripts[word[1:]]))
			default:
				t.words = append(t.words, word)
			}
		}
		commands = append(commands, t)
	}
	return commands
}

// inScript has a script run each of the case's commands.
func (w widthCase) inScript() widthCase {
	call := []string{"EVALSHA", digest(widthScripts["call"]), "0"}
	w.commands = slices.Clone(w.commands)
	for i, t := range w.commands {
		w.commands[i] = template{slices.Concat(call, t.words), t.from + len(call), t.to + len(call), t.repeats, t.want}
	}
	return w
}

// familyData is a family's keys, and the picks of the case that is being built on them.
type familyData struct {
	prefix         string
	keys, elements int // in a key, on average
	uniform        bool
	skew           zipf
	random

	key, rank, serial int
}

func mixed(n int) int {
	r := random(n)
	return int(r.next() >> 1)
}

// length is from half of the average to one and a half times that.
func (d *familyData) length(key int) int { return (d.elements+1)/2 + mixed(key)%d.elements }

// newIDs is above the id of any element that a dataset is filled with.
const newIDs = 1_000_000_000

// pick chooses the key and the element for another run of a case.
func (d *familyData) pick() {
	if d.key = d.below(d.keys); !d.uniform {
		d.key = d.skew.rank(&d.random)
	}
	d.rank = d.below(d.length(d.key))
	d.serial += 10
}

// add builds a command, but for its end.
func (d *familyData) add(c *conn, t *template, repeats int) {
	for _, word := range t.words[:t.from] {
		d.addWord(c, word, 0, false)
	}
	for turn := range repeats {
		for _, word := range t.words[t.from:t.to] {
			d.addWord(c, word, turn, true)
		}
	}
	for _, word := range t.words[t.to:] {
		d.addWord(c, word, 0, false)
	}
}

func (d *familyData) addWord(c *conn, word string, turn int, repeated bool) {
	if len(word) != 2 || word[0] != '$' {
		c.word(word)
		return
	}
	length := d.length(d.key)
	rank := (d.rank + turn) % length
	id, fresh := d.key/2*2*d.elements+d.key%2*d.elements/2+rank, newIDs+d.serial+turn
	const keyStride, degree = 7919, 1_000_000
	switch word[1] {
	case 'k':
		if repeated {
			c.varied(d.prefix, (d.key+turn*keyStride)%d.keys)
		} else {
			c.varied(d.prefix, d.key)
		}
	case 'j':
		c.varied(d.prefix, d.key^1)
	case 't':
		c.varied(d.prefix, d.keys+d.key)
	case 'u':
		c.varied(d.prefix, fresh)
	case 'm':
		c.value(id)
	case 'n', 'v':
		c.value(fresh)
	case 'w':
		b := c.scratch
		for member := id - rank; member < id-rank+length; member++ {
			b = appendValue(b, member, c.values.sizeOf(member))
		}
		c.bulk(b)
	case 'f':
		c.varied("", id)
	case 'g':
		c.varied("", fresh)
	case 'd':
		c.number(id)
	case 'z':
		c.number(fresh)
	case 'o':
		c.number(rank + 1)
	case 'l':
		c.bulk(appendValue(append(c.scratch, '['), id, c.values.sizeOf(id)))
	case 's':
		c.number(mixed(id) % length)
	case 'x':
		c.millionths(13*degree + mixed(id)%degree)
	case 'y':
		c.millionths(52*degree + mixed(-id)%degree)
	case 'i':
		c.number(rank)
	case 'e':
		c.number(rank + 9)
	case 'b':
		c.number(rank*8*c.values.size + d.serial%7)
	case 'c':
		c.number(length)
	}
}

// varied adds a name whose length depends on its id.
func (c *conn) varied(prefix string, id int) {
	const padding = "customer:session:preferences:"
	b := append(append(c.scratch, prefix...), padding[:mixed(id)%len(padding)]...)
	c.bulk(strconv.AppendInt(b, int64(id), 10))
}

// send builds one run of a case.
func (d *familyData) send(c *conn, commands []template) {
	for i := range commands {
		d.add(c, &commands[i], commands[i].repeats)
		c.expect(commands[i].want)
	}
}

// sendInMulti is send as a transaction.
func (d *familyData) sendInMulti(c *conn, commands []template) {
	c.word("MULTI").expect(status)
	for i := range commands {
		d.add(c, &commands[i], commands[i].repeats)
		c.expect(status)
	}
	c.word("EXEC").expect(header(len(commands)))
	for i := range commands {
		c.await(commands[i].want)
	}
}

// filler returns the step that fills one key.
func (d *familyData) filler(f family) step {
	const perCommand = 100
	fills, finish := parseTemplates(f.fill), parseTemplates(f.finish)
	return func(c *conn, i int) {
		d.key = shuffle(i, d.keys, 1)
		for _, fill := range fills {
			for d.rank = 0; d.rank < d.length(d.key); {
				n := 1
				if fill.repeats > 0 {
					n = min(perCommand, d.length(d.key)-d.rank)
				}
				d.add(c, &fill, n)
				c.expect(fill.want)
				d.rank, d.serial = d.rank+n, d.serial+n
			}
		}
		d.send(c, finish)
	}
}
