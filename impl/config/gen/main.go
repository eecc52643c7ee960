// Command gen writes docs/settings.md from the declarations of the settings. Run it with make generate.
package main

import (
	_ "embed"
	"log"
	"os"
	"strings"
	"text/template"

	"goshmem/impl/config"
)

const path = "docs/settings.md"

//go:embed settings.md.tmpl
var layout string

type topic struct {
	Title    string
	Settings []config.Setting
}

func main() {
	text, err := page()
	if err == nil {
		err = os.WriteFile(path, []byte(text), 0o666)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func page() (string, error) {
	var topics []topic
	for _, setting := range new(config.Settings).List() {
		if len(topics) == 0 || topics[len(topics)-1].Title != setting.Topic {
			topics = append(topics, topic{Title: setting.Topic})
		}
		last := &topics[len(topics)-1]
		last.Settings = append(last.Settings, setting)
	}
	// Help is plain text, which must stay so in a cell of a Markdown table.
	plain := strings.NewReplacer(`\`, `\\`, "|", `\|`, "<", `\<`, "*", `\*`, "`", "\\`").Replace
	var text strings.Builder
	err := template.Must(template.New(path).Funcs(template.FuncMap{"plain": plain, "join": strings.Join}).Parse(layout)).Execute(&text, topics)
	return text.String(), err
}
