package acl

import (
	"slices"
	"strings"
	"testing"
	"time"
)

var testParser = Parser{Catalog: NewCatalog([]Command{
	{"get", []string{"read", "fast"}}, {"set", []string{"write", "slow"}}, {"select", []string{"fast"}},
	{"config", []string{"slow"}}, {"config|get", []string{"admin", "slow"}}, {"config|set", []string{"admin", "slow"}},
})}

var descriptions = map[string]string{
	"":                                     "off sanitize-payload resetchannels -@all",
	"ON allkeys allchannels allcommands":   "on sanitize-payload ~* &* +@all",
	">a nopass skip-sanitize-payload":      "off nopass skip-sanitize-payload resetchannels -@all",
	"on >a ~k (+get) reset":                "off sanitize-payload resetchannels -@all",
	"%R~a %w~a %W~b &c &c":                 "off sanitize-payload ~a %W~b resetchannels &c -@all",
	"+config|get +get +CONFIG -config|set": "off sanitize-payload resetchannels -@all +get +config -config|set",
	"+select|0 +@fast +select|1":           "off sanitize-payload resetchannels -@all +select|0 +@fast +select|1",
	// The server lacks these.
	"+arget -@array +cluster|meet +@json +FT.SEARCH": "off sanitize-payload resetchannels -@all +arget -@array +cluster|meet +@json +ft.search",
	// Redis cannot read back what it saves of these.
	"%R~* %W~* ~a":      "off sanitize-payload %RW~* ~a resetchannels -@all",
	`("~f(x)" "~it's")`: `off sanitize-payload resetchannels -@all ("~f(x)" "~it's" resetchannels -@all)`,
}

func TestWords(t *testing.T) {
	for text, want := range descriptions {
		rules, err := testParser.Apply(nil, strings.Fields(text)...)
		if err != nil {
			t.Errorf("%s: %v", text, err)
		} else if got := strings.Join(rules.Words(), " "); got != want {
			t.Errorf("%s:\n got %s\nwant %s", text, got, want)
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "user a on >\"p#w\" ~k +get\nuser b off (+set ~k)\n"
	want, err := testParser.ParseFile("f", []byte(clean))
	if err != nil || !want["a"].Accepts([]byte(`"p#w"`)) {
		t.Fatalf("the quotes are not part of the password: %v", err)
	}
	for name, text := range map[string]string{
		"CRLF":     strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":       strings.ReplaceAll(clean, "\n", "\r"),
		"BOM":      "\ufeff" + clean,
		"UTF-16":   "\xff\xfe" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00",
		"aligned":  "  " + strings.ReplaceAll(clean, " ", " \t "),
		"comments": "# Who's who\n\n" + clean + "  # The end",
		"capitals": strings.NewReplacer("user", "USER", "on", "On", "get", "GET").Replace(clean),
	} {
		if got, err := testParser.ParseFile("f", []byte(text)); err != nil || !slices.Equal(got.Lines(), want.Lines()) {
			t.Errorf("%s: got %q, %v", name, got.Lines(), err)
		}
	}
	for text, want := range map[string]string{
		"\nhunter2":             "f:2: the line should start with user keyword followed by the username",
		"user a on\u00a0nopass": "f:1: the line holds the invisible character U+00A0; type it again",
		"user a on # the app":   "a comment must be on a line of its own",
		"user a (+get hunter2":  "f:1: rule 1 of the user: Unmatched parenthesis in acl selector",
	} {
		if _, err := testParser.ParseFile("f", []byte(text)); err == nil || !strings.HasSuffix(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestLogMergesRepeatsAndKeepsItsLimit(t *testing.T) {
	var log Log
	now := time.Now()
	for i, object := range []string{"a", "b", "c", "b", "b"} {
		log.Add(Refusal{Reason: DeniedKey, Object: object}, "", now.Add(time.Duration(i/4)*time.Hour), 2)
	}
	got := log.Latest(10)
	if len(got) != 2 || got[0].ID != 3 || got[0].Count != 1 || got[1].ID != 1 || got[1].Count != 2 || log.Count(DeniedKey) != 5 {
		t.Errorf("got %+v, and a count of %d", got, log.Count(DeniedKey))
	}
}

// FuzzRules checks that rules leave the old ones alone, and that what is saved of them loads as the same.
func FuzzRules(f *testing.F) {
	for text := range descriptions {
		f.Add(strings.ReplaceAll(text, " ", ","))
	}
	f.Add(`(+get ~a),(+select|"x" '&b)'),+select|a)`)
	f.Fuzz(func(t *testing.T, text string) {
		old, _ := testParser.Apply(nil, "~old", "+select|9", ">old", "(+get)")
		before := old.Words()
		rules, err := testParser.Apply(old, strings.Split(text, ",")...)
		if !slices.Equal(old.Words(), before) {
			t.Fatalf("the old rules became %q", old.Words())
		}
		if err != nil {
			return
		}
		saved := Roster{"u": rules}.Lines()
		loaded, err := testParser.ParseFile("f", []byte(saved[0]))
		if err != nil || !slices.Equal(loaded.Lines(), saved) {
			t.Fatalf("%q loads as %q: %v", saved, loaded.Lines(), err)
		}
		for i, s := range rules.selectors {
			if again := loaded["u"].selectors[i]; !slices.Equal(s.allowed, again.allowed) || len(s.firstArgs) != len(again.firstArgs) || s.allKeys && !again.allKeys {
				t.Fatalf("%q loads with other permissions", saved)
			}
		}
	})
}

func FuzzParseFile(f *testing.F) {
	f.Add([]byte("# users\nuser a on >pw (~k +get)\r\nuser b"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if roster, err := testParser.ParseFile("f", data); err == nil {
			again, err := testParser.ParseFile("f", []byte(strings.Join(roster.Lines(), "\n")))
			if err != nil || !slices.Equal(again.Lines(), roster.Lines()) {
				t.Fatalf("%q loads as %q: %v", roster.Lines(), again.Lines(), err)
			}
		}
	})
}
