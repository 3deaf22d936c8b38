package backup

import (
	"testing"
	"time"
)

var testNow = time.Date(2026, 3, 1, 15, 0, 0, 0, time.FixedZone("CET", 3600))

func TestParseTime(t *testing.T) {
	for want, texts := range map[string][]string{
		"2026-03-01T13:30:05.250Z": {
			"2026-03-01T13:30:05.250Z", "2026-03-01T14:30:05.250999999+01:00", "2026-03-01 14:30:05,25", "2026-03-01t08:30:05.25-0500",
			"1772371805.25", "1772371805250", "1772371805250999", "01 Mar 2026 14:30:05.250", "2026-03-01 14:30:05.25 +0100 CET",
		},
		"2026-03-01T13:30:05.000Z": {
			" 2026-03-01  14:30:05\n", "2026/3/1 13:30:05 UTC", "2026-03-01 15:30:05 +02", "14:30:05", "1772371805", "@1772371805", "20260301T133005Z",
			"Sun Mar  1 14:30:05 CET 2026", "Sun Mar  1 13:30:05 UTC 2026", "Sun, 01 Mar 2026 14:30:05 +0100",
		},
		"2026-03-01T12:30:00.000Z": {"13:30", "today 13:30", "12:30Z", "90m ago", "-1h30m", "1.5 hours ago", "1 hour, 30 minutes ago"},
		"2026-02-28T22:00:00.000Z": {"yesterday 23:00", "2026-02-28T23:00"},
		"2026-02-28T23:00:00.000Z": {"2026-03-01"},
		"2026-02-22T14:00:00.000Z": {"7d ago", "1 week ago"},
		"":                         {"", "soon", "2026-02-30", "25:00", "03/01/2026", "20260301", "Z", "5 months ago", "9999999999999w ago", "Sun Mar  1 08:30:05 EST 2026"},
	} {
		for _, text := range texts {
			if got, err := ParseTime(text, testNow); (err != nil) != (want == "") || err == nil && got.String() != want {
				t.Errorf("%q: got %v, %v; want %s", text, got, err, want)
			}
		}
	}
}

func FuzzParseTime(f *testing.F) {
	f.Add("2026-03-01T14:30:05.25+01:00")
	f.Add("1h 30m ago")
	f.Fuzz(func(t *testing.T, text string) {
		got, err := ParseTime(text, testNow)
		if year := time.UnixMilli(int64(got)).UTC().Year(); err != nil || year < 0 || year > 9999 {
			return
		}
		if again, err := ParseTime(got.String(), testNow); err != nil || again != got {
			t.Errorf("%q is %v, which reads back as %v, %v", text, got, again, err)
		}
	})
}
