//go:build compat

package lua

import (
	"flag"
	"os"
	"testing"

	"github.com/cairndb/cairn/compat/resptest"
)

var rewrite = flag.Bool("rewrite", false, "write real Redis's results into the snippet files")

func TestRedis(t *testing.T) {
	client := resptest.StartRedis(t).Connect(t)
	forEachFile(t, func(t *testing.T, path string, snippets []snippet) {
		var file []byte
		for _, snippet := range snippets {
			got, err := client.Do("EVAL", showScript, "0", snippet.source)
			if err != nil || got.Kind != resptest.Bulk {
				t.Fatalf("%s: %v, %v", snippet.source, got, err)
			}
			if !*rewrite && got.Text != snippet.want {
				t.Errorf("%s\nRedis gives %s\nthe file has %s", snippet.source, got.Text, snippet.want)
			}
			file = append(file, snippet.source+"\n"+resultMark+got.Text+"\n"...)
		}
		if *rewrite {
			if err := os.WriteFile(path, file, 0o644); err != nil {
				t.Fatal(err)
			}
		}
	})
}
