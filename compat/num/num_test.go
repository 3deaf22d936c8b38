package num

import (
	"math"
	"math/big"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
)

const refused = "refused"

// The expected texts in this file are Redis 8.8's.
var floatCases = []struct{ text, strict, loose string }{
	{"", refused, "0"},
	{" ", refused, refused},
	{"\t1", refused, "1"},
	{"1 ", refused, refused},
	{"1\x00x", refused, "1"},
	{"+1", "1", "1"},
	{"+-1", refused, refused},
	{"-0", "-0", "-0"},
	{".5", "0.5", "0.5"},
	{"5.", "5", "5"},
	{".", refused, refused},
	{"1e", refused, refused},
	{"1_0", refused, refused},
	{"0x", refused, refused},
	{"0x10", "16", "16"},
	{"0X.8P1", "1", "1"},
	{"0x1p-1080", refused, "0"},
	{"+INF", "inf", "inf"},
	{"-infinity", "-inf", "-inf"},
	{"infin", refused, refused},
	{"nan", refused, refused},
	{"2e308", "inf", "inf"},
	{"1e309", refused, "inf"},
	{"20000000000000000000e300", refused, "inf"},
	{"4e-324", "5e-324", "5e-324"},
	{"1e-342", "0", "0"},
	{"1e-343", refused, "0"},
	{"0e99999999999999999999", "0", "0"},
	{"0." + strings.Repeat("0", 200000) + "1e200001", "1", "1"},
	{"9007199254740993." + strings.Repeat("0", 1000) + "1", "9007199254740994", "9007199254740994"},
	{"0.00001", "0.00001", "0.00001"},
	{"1e-7", "1e-7", "1e-7"},
	{"1e18", "1000000000000000000", "1000000000000000000"},
	{"1e20", "1e+20", "1e+20"},
	{"1e23", "99999999999999990000000", "99999999999999990000000"},
}

func floatText(f float64, ok bool) string {
	if !ok {
		return refused
	}
	return string(AppendFloat(nil, f))
}

func TestFloat(t *testing.T) {
	for _, c := range floatCases {
		if got := floatText(ParseFloat([]byte(c.text))); got != c.strict {
			t.Errorf("ParseFloat(%.40q) = %s, want %s", c.text, got, c.strict)
		}
		if got := floatText(ParseLooseFloat([]byte(c.text))); got != c.loose {
			t.Errorf("ParseLooseFloat(%.40q) = %s, want %s", c.text, got, c.loose)
		}
	}
}

// sumText is what INCRBYFLOAT makes of a stored a and an increment b.
func sumText(a, b string) string {
	x, okX := ParseLongDouble([]byte(a))
	y, okY := ParseLongDouble([]byte(b))
	if !okX || !okY || x.Add(y).IsInf() {
		return refused
	}
	return string(AppendLongDouble(nil, x.Add(y)))
}

func TestLongDouble(t *testing.T) {
	for _, c := range [][3]string{
		{"10.5", "0.1", "10.6"},
		{"1000", "0.1", "1000.09999999999999998"},
		{"1e20", "7", "100000000000000000008"},
		{"1e30", "0", "1000000000000000000024696061952"},
		{"0x1.8", "-1.5", "0"},
		{"0", "-1e-30", "0"},
		{"0", "0.999999999999999999", "1"},
		{"0", "1e-4940", "0"},
		{"0", "1e-5000", refused},
		{"0", "1e99999999999", refused},
		{"1e4932", "1e4932", refused},
		{"inf", "-inf", refused},
		{"0", " 1", refused},
		{"0", strings.Repeat("0", MaxLongDoubleLen), "0"},
		{"0", strings.Repeat("0", MaxLongDoubleLen+1), refused},
	} {
		if got := sumText(c[0], c[1]); got != c[2] {
			t.Errorf("%s + %.40s = %s, want %s", c[0], c[1], got, c[2])
		}
	}
}

func TestAddInt(t *testing.T) {
	edges := []int64{math.MinInt64, math.MinInt64 + 1, -1, 0, 1, math.MaxInt64 - 1, math.MaxInt64}
	for _, a := range edges {
		for _, b := range edges {
			want := new(big.Int).Add(big.NewInt(a), big.NewInt(b))
			if got, ok := AddInt(a, b); ok != want.IsInt64() || ok && got != want.Int64() {
				t.Errorf("AddInt(%d, %d) = %d, %v", a, b, got, ok)
			}
		}
	}
}

func TestOrdinaryNumbersDoNotAllocate(t *testing.T) {
	short, long := []byte("1234.5"), []byte("1000.09999999999999998")
	allocs := testing.AllocsPerRun(10, func() {
		var buf [64]byte
		ParseInt(short)
		ParseLooseFloat(short)
		f, _ := ParseFloat(long)
		AppendFloat(buf[:0], f)
		x, _ := ParseLongDouble(long)
		AppendLongDouble(buf[:0], x.Add(x))
	})
	if allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}

// randomNumber returns number text of every form, now and then damaged.
func randomNumber(r *rand.Rand) string {
	digits := func(alphabet string) string {
		text := make([]byte, r.IntN(1+[]int{3, 10, 22, 45}[r.IntN(4)]))
		for i := range text {
			text[i] = alphabet[r.IntN(len(alphabet))]
		}
		return string(text)
	}
	exponent := func(around ...int) string {
		return strconv.Itoa((around[r.IntN(len(around))] + r.IntN(50) - 25) * (1 - 2*r.IntN(2)))
	}
	alphabet := []string{"0123456789", "0123456789", "09", "05"}[r.IntN(4)]
	var text string
	switch r.IntN(7) {
	case 0:
		text = strconv.FormatFloat(math.Abs(math.Float64frombits(r.Uint64())), 'g', -1, 64)
	case 1:
		text = strconv.FormatFloat(math.Ldexp(float64(r.Uint64()>>r.IntN(64)), r.IntN(160)-120), 'g', 25, 64)
	case 2:
		text = digits(alphabet)
	case 3, 4:
		text = digits(alphabet) + "." + digits(alphabet)
	case 5:
		text = digits(alphabet) + "." + digits(alphabet) + "e" + exponent(0, 0, 0, 310, 330, 4940)
	default:
		text = "0x" + digits("018fF") + "." + digits("018fF") + "p" + exponent(0, 0, 1024, 1075, 16384, 16445)
	}
	text = []string{"", "", "-", "+"}[r.IntN(4)] + text
	if r.IntN(20) == 0 {
		const noise = " \x00\n_+-.exp"
		at := r.IntN(len(text) + 1)
		text = text[:at] + string(noise[r.IntN(len(noise))]) + text[at:]
	}
	return text
}

func TestRandomNumbers(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 10000 {
		a, b := randomNumber(r), randomNumber(r)
		checkFloat(t, a)
		checkLongDouble(t, a, b)
	}
}

func FuzzParseInt(f *testing.F) {
	for _, text := range []string{"", "0", "-0", "-", "+1", "01", " 1", "9223372036854775807", "9223372036854775808",
		"-9223372036854775808", "-9223372036854775809", "18446744073709551617"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		want, err := strconv.ParseInt(text, 10, 64)
		canonical := err == nil && strconv.FormatInt(want, 10) == text
		if got, ok := ParseInt([]byte(text)); ok != canonical || ok && got != want {
			t.Errorf("ParseInt(%q) = %d, %v", text, got, ok)
		}
	})
}

func FuzzParseCursor(f *testing.F) {
	for _, text := range []string{"0", "007", "18446744073709551615", "18446744073709551616"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, ok := ParseCursor([]byte(text))
		want, err := strconv.ParseUint(text, 10, 64)
		if strings.ContainsAny(text, whiteSpace+"+-\x00") {
			return // strconv is no judge of these.
		}
		if ok != (err == nil) || ok && got != want {
			t.Errorf("ParseCursor(%q) = %d, %v", text, got, ok)
		}
	})
}

func FuzzParseFloat(f *testing.F) {
	for _, c := range floatCases {
		f.Add(c.text[:min(len(c.text), 50)])
	}
	f.Fuzz(checkFloat)
}

// checkFloat holds the parsers to each other and to strconv, and the printer to the parser.
func checkFloat(t *testing.T, text string) {
	loose, looseOK := ParseLooseFloat([]byte(text))
	f, ok := ParseFloat([]byte(text))
	if !ok {
		return
	}
	if !looseOK || loose != f {
		t.Errorf("%q is %v, but loosely %v, %v", text, f, loose, looseOK)
	}
	if want, err := strconv.ParseFloat(text, 64); err == nil && len(text) < 500 && math.Float64bits(want) != math.Float64bits(f) {
		t.Errorf("ParseFloat(%q) = %v, want %v", text, f, want)
	}
	printed := AppendFloat(nil, f)
	if back, ok := ParseFloat(printed); !ok || math.Float64bits(back) != math.Float64bits(f) || len(printed) > MaxFloatLen {
		t.Errorf("%v prints as %q", f, printed)
	}
}

func FuzzParseLongDouble(f *testing.F) {
	f.Add("1000.09999999999999998", "-0.1")
	f.Add("0x1.8p70", "1e-4940")
	f.Fuzz(checkLongDouble)
}

// checkLongDouble holds parsing, comparing, adding and printing to math/big.
func checkLongDouble(t *testing.T, a, b string) {
	parse := func(text string) (LongDouble, *big.Float) {
		x, ok := ParseLongDouble([]byte(text))
		if !ok || x.IsInf() || x.mantissa == 0 || max(x.exponent, -x.exponent) > 2000 {
			return x, nil
		}
		exact, ok := new(big.Rat).SetString(text)
		if !ok {
			t.Fatalf("%q is not a number", text)
		}
		return x, new(big.Float).SetPrec(64).SetRat(exact)
	}
	x, bigX := parse(a)
	y, bigY := parse(b)
	if bigX == nil || bigY == nil {
		return
	}
	if got, want := x.Compare(y), bigX.Cmp(bigY); got != want {
		t.Errorf("%s against %s is %d, want %d", a, b, got, want)
	}
	want := strings.TrimSuffix(strings.TrimRight(bigX.Add(bigX, bigY).Text('f', fractionDigits), "0"), ".")
	if want == "-0" {
		want = "0"
	}
	if got := sumText(a, b); got != want {
		t.Errorf("%s + %s = %s, want %s", a, b, got, want)
	}
}
