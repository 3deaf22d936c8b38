package backup

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var (
	spanPart = regexp.MustCompile(`^(\d+(?:\.\d+)?) ?([a-z]+)[ ,]*`)
	epoch    = regexp.MustCompile(`^@?(\d{9,16}(?:\.\d+)?)$`)
	// moment matches a date, a time of day and a zone, of which the last and one other may be missing.
	moment = regexp.MustCompile(`^(?:(\d{4})[-/](\d\d?)[-/](\d\d?)|(TODAY|YESTERDAY))?[T_ ]?(\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?)? ?(?:(Z|UTC|GMT)?([+-]\d\d(?::?\d\d)?)?)$`)
)

const day = 24 * time.Hour

var spanUnits = map[string]time.Duration{
	"ms": time.Millisecond, "s": time.Second, "sec": time.Second, "second": time.Second,
	"m": time.Minute, "min": time.Minute, "minute": time.Minute, "h": time.Hour, "hr": time.Hour, "hour": time.Hour,
	"d": day, "day": day, "w": 7 * day, "week": 7 * day,
}

// ParseSpan reads a length of time such as "90m", "1h30m", "7d" or "2 weeks".
func ParseSpan(text string) (time.Duration, error) {
	total, rest := 0.0, strings.ToLower(strings.TrimSpace(text))
	for {
		m := spanPart.FindStringSubmatch(rest)
		if m == nil {
			break
		}
		unit, known := spanUnits[m[2]]
		if !known {
			unit, known = spanUnits[strings.TrimSuffix(m[2], "s")]
		}
		n, _ := strconv.ParseFloat(m[1], 64) // Out of range it is infinite.
		if total += n * float64(unit); !known || total >= math.MaxInt64 {
			break
		}
		if rest = rest[len(m[0]):]; rest == "" {
			return time.Duration(total), nil
		}
	}
	return 0, fmt.Errorf("%q is not a length of time such as 90m, 36h or 7d", text)
}

// ParseTime reads a moment as people and programs write it. One with no zone is in now's.
func ParseTime(text string, now time.Time) (Time, error) {
	clean := strings.Join(strings.Fields(strings.ToUpper(text)), " ")
	if span, err := ParseSpan(strings.TrimSuffix(strings.TrimPrefix(clean, "-"), "AGO")); err == nil {
		return Time(now.Add(-span).UnixMilli()), nil
	}
	if m := epoch.FindStringSubmatch(clean); m != nil {
		return parseEpoch(m[1]), nil
	}
	if t, ok := parseMoment(clean, now); ok {
		return Time(t.UnixMilli()), nil
	}
	// As in a backup's name, and as date, date -R, Go and Redis's log print it.
	for _, layout := range []string{"20060102T150405Z07", time.UnixDate, time.RFC1123Z, "2006-01-02 15:04:05 -0700 MST", "2 Jan 2006 15:04:05"} {
		t, err := time.ParseInLocation(layout, clean, now.Location())
		// A zone's abbreviation that is not the local one would be taken for UTC.
		if err == nil && (layout != time.UnixDate || t.Location() == now.Location() || t.Location() == time.UTC) {
			return Time(t.UnixMilli()), nil
		}
	}
	return 0, fmt.Errorf("cannot read %q as a time", text)
}

// parseEpoch tells seconds, milliseconds and microseconds apart by their digits.
func parseEpoch(text string) Time {
	whole, fraction, _ := strings.Cut(text, ".")
	switch {
	case len(whole) <= 11:
		whole += (fraction + "000")[:3]
	case len(whole) > 14:
		whole = whole[:len(whole)-3]
	}
	ms, _ := strconv.ParseInt(whole, 10, 64) // It is up to 14 digits.
	return Time(ms)
}

func parseMoment(text string, now time.Time) (time.Time, bool) {
	m := moment.FindStringSubmatch(text)
	if m == nil || m[1]+m[4]+m[5] == "" {
		return time.Time{}, false
	}
	clock, zone := m[5], now.Location()
	if offset := strings.ReplaceAll(m[7], ":", ""); m[6]+offset != "" {
		t, err := time.Parse("-0700", offset+"+0000"[len(offset):])
		if err != nil {
			return t, false
		}
		_, seconds := t.Zone()
		zone = time.FixedZone("", seconds)
	}
	date := now.In(zone).Format("2006-1-2")
	if m[1] != "" {
		date = strings.Join(m[1:4], "-")
	} else if m[4] == "YESTERDAY" {
		date = now.In(zone).AddDate(0, 0, -1).Format("2006-1-2")
	}
	if clock == "" {
		clock = "00:00"
	}
	if strings.Count(clock, ":") == 1 {
		clock += ":00"
	}
	t, err := time.ParseInLocation("2006-1-2 15:04:05", date+" "+clock, zone)
	return t, err == nil
}
