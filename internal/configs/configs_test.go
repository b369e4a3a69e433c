package configs

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/protobuf/proto"

	"gpucast/internal/transformer"
	"gpucast/schemas"
)

func folderWith(t *testing.T, files map[string]string) string {
	folder := t.TempDir()
	for name, text := range files {
		path := filepath.Join(folder, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return folder
}

func TestEachFormatGivesTheSameSettings(t *testing.T) {
	files := map[string]string{
		"a.yaml": "\ufefftrain:\r\n  batch: 8\r\n  steps: 1000000\r\nname: x\r\n", "sub/a.json": `{"train": {"batch": 8, "steps": 1000000}, "name": "x"}`,
		"a.toml": "name = 'x'\n[train]\nbatch = 8\nsteps = 1_000_000\n",
	}
	folder, want := folderWith(t, files), map[string]string{"train.batch": "8", "train.steps": "1000000", "name": "x"}
	t.Setenv("PROJECT", folder)
	for _, script := range []string{"python t.py a.yaml", "C=a.toml; python t.py --config=$C", "cd sub && srun python t.py --config a.json", "python t.py -c $PROJECT/a.yaml"} {
		if config, notes := Read(script, folder); !maps.Equal(config.GetSettings(), want) || len(notes) > 0 {
			t.Errorf("%s: %v, %v", script, config, notes)
		}
	}
	for name, text := range files {
		if config, err := Parse(text, "python t.py --config c/x.yaml"); err != nil || !maps.Equal(config.Settings, want) || config.Files[0] != "x.yaml" {
			t.Errorf("%s, pasted: %v, %v", name, config, err)
		}
	}
}

func TestHydrasDefaultsAndOverrides(t *testing.T) {
	folder := folderWith(t, map[string]string{
		"src/train.py":             "import hydra\n@hydra.main(\n  version_base=None, config_path='../conf', config_name='main')\ndef main(cfg): ...\n",
		"conf/main.yaml":           "defaults:\n  - model: small\n  - optional local: none\n  - _self_\n  - experiment: null\nbatch: 8\nlength: ${model.context}\n",
		"conf/model/base.yaml":     "context: 512\n",
		"conf/model/small.yaml":    "defaults: [base]\nname: gpt2\n",
		"conf/model/big.yaml":      "name: Qwen/Qwen3-4B\ncontext: 2048\n",
		"conf/experiment/big.yaml": "# @package _global_\ndefaults:\n  - override /model: big\nbatch: 2\n",
	})
	for overrides, want := range map[string]string{
		"": "gpt2 8 512", "model=big batch=4": "Qwen/Qwen3-4B 4 2048", "+experiment=big": "Qwen/Qwen3-4B 2 2048",
		"experiment=big model=small model.context=64": "gpt2 2 64",
	} {
		script := "python src/train.py " + overrides
		config, notes := Read(script, folder)
		s := config.GetSettings()
		if got := s["model.name"] + " " + s["batch"] + " " + s["length"]; got != want {
			t.Errorf("%q gives %s, not %s: %v", overrides, got, want, notes)
		}
		if read := transformer.Read(script, transformer.Config{Files: config.GetFiles(), Settings: s}); len(read) != 1 || read[0].Model() != s["model.name"] {
			t.Errorf("%q is read as %v", overrides, read)
		}
	}
}

func TestAModelsShapeComesFromItsFolderOrTheCache(t *testing.T) {
	const shape = `{"model_type": "llama", "num_hidden_layers": 10, "hidden_size": 1024, "num_attention_heads": 8, "intermediate_size": 4096, "vocab_size": 1000, "secret": "x"}`
	folder := folderWith(t, map[string]string{
		"mine/config.json": shape, "hf/hub/models--acme--zorp/refs/main": "abc\n", "hf/hub/models--acme--zorp/snapshots/abc/config.json": shape,
	})
	for _, script := range []string{"python sft.py --model ./mine", "export HF_HOME=hf\npython sft.py --model acme/zorp"} {
		t.Setenv("HF_HUB_CACHE", "")
		config, _ := Read(script, folder)
		read := transformer.Read(script, transformer.Config{Files: config.GetFiles(), Settings: config.GetSettings()})
		if plan := fmt.Sprint(transformer.NewPlan(read[0], nil, 1, 1)); !strings.Contains(plan, "170M parameters") || len(config.Settings) != 6 {
			t.Errorf("%s: %s, from %v", script, plan, config)
		}
	}
	shapes, err := ReadShapes(filepath.Join(folderWith(t, map[string]string{"s.yaml": "acme/zorp-v2: " + shape}), "s.yaml"))
	read := transformer.Read("python sft.py --model /models/Zorp-v2-chat", transformer.Config{})
	if plan := fmt.Sprint(transformer.NewPlan(read[0], shapes, 1, 1)); err != nil || !strings.Contains(plan, "170M parameters") {
		t.Errorf("from the site's table: %s, %v", plan, err)
	}
}

func TestNoSecretOrDataLeaves(t *testing.T) {
	folder := folderWith(t, map[string]string{
		"c.yaml":       "batch: 8\nwandb: {api_key: hunter2, entity: '${db.password}'}\ndb: {password: hunter2, url: 'pg://u:hunter2@h'}\nhub_token: hunter2\nmax_tokens: 9\n",
		"labels.json":  `{"patient": "hunter2"}`,
		"secrets.yaml": "a: hunter2", "out.yaml": "a: hunter2", "env.yml": "a: hunter2",
	})
	config, _ := Read("conda env update -f env.yml; cp out.yaml b; python t.py --config c.yaml --data labels.json --extra secrets.yaml --output out.yaml", folder)
	if strings.Contains(fmt.Sprint(config), "hunter2") || config.Settings["batch"] != "8" || config.Settings["max_tokens"] != "9" {
		t.Error(config)
	}
}

func TestWhatCannotBeReadIsNamed(t *testing.T) {
	var many strings.Builder
	for i := range 2000 {
		fmt.Fprintf(&many, "k%d: %d\n", i, i)
	}
	folder := folderWith(t, map[string]string{
		"big.yaml": "a: " + strings.Repeat("x", maxBytes), "deep.json": strings.Repeat(`{"a":`, 20) + "1" + strings.Repeat("}", 20), "bad.toml": "a = ",
		"list.yaml": "- 1\n", "made.yaml": "a: 1", "many.yaml": many.String(),
	})
	if err := syscall.Mkfifo(filepath.Join(folder, "pipe.yaml"), 0o600); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{
		"big.yaml": "over 256 KiB", "deep.json": "nested more than 8", "bad.toml": "no valid TOML", "list.yaml": "no valid YAML",
		"pipe.yaml": "no plain file", "none.yaml": "no such file", "made.yaml": "the script changes it",
	} {
		config, notes := Read("echo 'a: 2' > made.yaml\npython t.py --config "+name, folder)
		if config != nil || len(notes) != 1 || !strings.Contains(notes[0], want) {
			t.Errorf("%s: %v, %v", name, config, notes)
		}
	}
	config, _ := Read("python t.py many.yaml", folder)
	changed, _ := Parse(strings.Replace(many.String(), "k999: 999", "k999: 1", 1), "")
	if config.Validate() != nil || config.Settings["k999"] != "" || config.Hash() == changed.Hash() {
		t.Errorf("a large config is invalid, or a change beyond its limit is not seen: %v", config.Validate())
	}
}

func TestASweepWithHydraStaysWithinAConfigsFiles(t *testing.T) {
	files := map[string]string{"t.py": "@hydra.main(config_path='conf', config_name='c0')\n"}
	var overValues, overConfigs string
	for i := range schemas.MaxConfigFiles + 1 {
		files[fmt.Sprintf("conf/c%d.yaml", i)] = "batch: 8"
		overValues += fmt.Sprintf("python t.py batch=%d\n", i)
		overConfigs += fmt.Sprintf("python t.py --config-name c%d\n", i)
	}
	folder := folderWith(t, files)
	if config, notes := Read(overValues, folder); !slices.Equal(config.GetFiles(), []string{"c0.yaml"}) || config.Settings["batch"] != "16" || len(notes) > 0 {
		t.Errorf("over values: %v, %v", config, notes)
	}
	if config, notes := Read(overConfigs, folder); len(config.GetFiles()) != schemas.MaxConfigFiles || len(notes) != 1 {
		t.Errorf("over configs: %v, %v", config, notes)
	}
}

func TestOddKeysAndValuesGiveTheSameValidSettingsEachTime(t *testing.T) {
	want := map[string]string{"a.b": "2", "bytes": "\ufffd"}
	for range 20 {
		if config, err := Parse("a: {b: 1}\na.b: 2\nbytes: !!binary /w==", ""); err != nil || !maps.Equal(config.Settings, want) {
			t.Fatalf("got %v and %v", config, err)
		}
	}
}

// expectSendable wants a config, which may be nil, to be one that a record can hold.
func expectSendable(t *testing.T, config *schemas.Config) {
	t.Helper()
	_, err := proto.Marshal(config)
	if err := cmp.Or(err, config.Validate()); err != nil {
		t.Errorf("%v: %v", config, err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add("a: &x {b: '${a.b}${a.b}'}\nc: *x")
	f.Add("[a]\nb = [1, 2]")
	f.Add("!!binary /w==: !!binary /w==")
	f.Add(`{"model_type": "llama", "vocab_size": 32000, "text_config": {"hidden_size": 64}}`)
	f.Fuzz(func(t *testing.T, text string) {
		if config, err := Parse(text, ""); err == nil {
			expectSendable(t, config)
		}
	})
}

// FuzzRead varies the files that a script names: Hydra's, and a model's config.json.
func FuzzRead(f *testing.F) {
	f.Add("defaults: [{model: small}, _self_, {override /model: small}]\nlength: ${model.context}", "# @package _global_\ndefaults: [/main]\ncontext: 512")
	f.Add("defaults: [{model@a.b: small}]\nmodel_name: m", `{"model_type": "gpt2", "n_layer": 2, "n_embd": 64, "n_head": 2, "vocab_size": 100}`)
	f.Fuzz(func(t *testing.T, main, other string) {
		folder := folderWith(t, map[string]string{
			"train.py":       "@hydra.main(config_path='conf', config_name='main')\n",
			"conf/main.yaml": main, "conf/model/small.yaml": other, "m/config.json": other,
		})
		config, _ := Read("python train.py batch=4", folder)
		expectSendable(t, config)
	})
}

// FuzzShapes wants a site's models to be refused, or each to have a size.
func FuzzShapes(f *testing.F) {
	f.Add("ours: {num_hidden_layers: 2, hidden_size: 64, num_attention_heads: 2, vocab_size: 100, num_experts: 8}")
	f.Add("ours: [1]\ntheirs: {n_layer: .inf}")
	f.Fuzz(func(t *testing.T, text string) {
		shapes, _ := ReadShapes(filepath.Join(folderWith(t, map[string]string{"shapes.yaml": text}), "shapes.yaml"))
		for name, shape := range shapes {
			if n := shape.Parameters(); !(n > 0 && n < 1e40) {
				t.Errorf("%q has %g parameters", name, n)
			}
		}
	})
}
