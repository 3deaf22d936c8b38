package slot

import (
	"strings"
	"testing"
)

func TestOf(t *testing.T) {
	if got := crc16([]byte("123456789")); got != 0x31c3 {
		t.Errorf("the check value is %#x", got)
	}
	for key, want := range map[string]Slot{"": 0, "foo": 12182, "bar": 5061, "hello": 866, "somekey": 11058, "foo{hash_tag}": 2515} {
		if got := Of([]byte(key)); got != want {
			t.Errorf("Of(%q) = %d, want %d", key, got, want)
		}
	}
	for key, hashed := range map[string]string{
		"{user1000}.following": "user1000", "foo{}{bar}": "foo{}{bar}", "foo{{bar}}zap": "{bar", "foo{bar}{zap}": "bar", "}a{b": "}a{b",
	} {
		if got, want := Of([]byte(key)), Slot(crc16([]byte(hashed))%Count); got != want {
			t.Errorf("Of(%q) = %d, want %d, the slot of %q", key, got, want, hashed)
		}
	}
}

func TestParseSet(t *testing.T) {
	for text, want := range map[string]string{
		"": "", "0-16383": "0-16383", "7000, 0-5460": "0-5460,7000", "1 2 3-9,5-7,63-64\n": "1-9,63-64",
	} {
		if s, err := ParseSet(text); err != nil || s.String() != want {
			t.Errorf("ParseSet(%q) = %v, %v; want %s", text, s, err, want)
		}
	}
	for text, want := range map[string]string{
		"16384": "last slot", "0-70000": "last slot", "9-1": "ends before", "a": "not a slot", "-1": "not a slot", "1-": "not a slot", "1-2-3": "not a slot",
	} {
		if _, err := ParseSet(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("ParseSet(%q): %v; want %q", text, err, want)
		}
	}
}

func FuzzParseSet(f *testing.F) {
	f.Add("0-5460,7000 16383")
	f.Fuzz(func(t *testing.T, text string) {
		s, err := ParseSet(text)
		if err != nil {
			return
		}
		if again, err := ParseSet(s.String()); err != nil || again != s {
			t.Errorf("%q came back as %v, %v", text, again, err)
		}
	})
}
