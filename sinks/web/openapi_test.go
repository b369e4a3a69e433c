package web

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"mime"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"

	"gpucast/sinks/web/client"
)

// A spec is openapi.yaml, made strict: a property that it does not list is an error.
type spec struct {
	document any
	path     string
	compiler *jsonschema.Compiler
}

var theSpec = sync.OnceValue(func() *spec {
	var document any
	if err := yaml.Unmarshal(openAPI, &document); err != nil {
		panic(err)
	}
	s := &spec{must(jsonschema.UnmarshalJSON(bytes.NewReader(must(json.Marshal(document))))), must(filepath.Abs("openapi.yaml")), jsonschema.NewCompiler()}
	closeSchemas(s.document)
	s.compiler.AssertFormat()
	if err := s.compiler.AddResource(s.path, s.document); err != nil {
		panic(err)
	}
	return s
})

// closeSchemas closes each schema that describes a value: a body, an item or a property.
func closeSchemas(node any) {
	object, _ := node.(map[string]any)
	properties, _ := object["properties"].(map[string]any)
	for _, value := range append(slices.Collect(maps.Values(properties)), object["schema"], object["items"]) {
		if schema, ok := value.(map[string]any); ok {
			schema["unevaluatedProperties"] = false
		}
	}
	for key, child := range object {
		if key != "properties" {
			closeSchemas(child)
		}
	}
	for _, child := range properties {
		closeSchemas(child)
	}
}

// find follows a path and any reference on the way. It returns what is there, and its JSON pointer.
func (s *spec) find(path ...string) (node map[string]any, pointer string) {
	node, _ = s.document.(map[string]any)
	for _, key := range path {
		node, _ = node[key].(map[string]any)
		pointer += "/" + strings.NewReplacer("/", "~1", "{", "%7B", "}", "%7D").Replace(key)
		if ref, ok := node["$ref"].(string); ok && key != "schema" {
			node, pointer = s.find(strings.Split(ref, "/")[1:]...)
		}
	}
	return node, pointer
}

func operationOf(pattern string) []string {
	method, path, _ := strings.Cut(strings.ReplaceAll(pattern, "...", ""), " ")
	return []string{"paths", path, strings.ToLower(method)}
}

func (s *spec) check(pattern string, response *httptest.ResponseRecorder) error {
	mediaType, _, _ := mime.ParseMediaType(response.Header().Get("Content-Type"))
	schema, pointer := s.find(append(operationOf(pattern), "responses", strconv.Itoa(response.Code), "content", mediaType, "schema")...)
	if schema == nil {
		return fmt.Errorf("the OpenAPI file has no answer %d in %s", response.Code, mediaType)
	}
	var body any = response.Body.String()
	if mediaType == "application/json" {
		body = must(jsonschema.UnmarshalJSON(strings.NewReader(response.Body.String())))
	}
	return must(s.compiler.Compile(s.path + "#" + pointer)).Validate(body)
}

func TestTheOpenAPIFileListsEveryOperationAndParameter(t *testing.T) {
	s := newSite(t, "--web-token-file=<"+adminToken)
	paths, _ := theSpec().find("paths")
	if len(paths) != len(s.routes()) {
		t.Errorf("it has %d paths, and the server %d", len(paths), len(s.routes()))
	}
	for _, r := range s.routes() {
		operation, _ := theSpec().find(operationOf(r.pattern)...)
		if operation == nil {
			t.Fatalf("it lacks %s", r.pattern)
		}
		var documented []string
		parameters, _ := operation["parameters"].([]any)
		for _, p := range parameters {
			parameter := p.(map[string]any)
			if ref, ok := parameter["$ref"].(string); ok {
				parameter, _ = theSpec().find(strings.Split(ref, "/")[1:]...)
			}
			name := parameter["name"].(string)
			if parameter["in"] == "query" && name != "question" {
				documented = append(documented, name)
			}
			if values := parameter["schema"].(map[string]any)["enum"]; values != nil && fmt.Sprint(values) != fmt.Sprint(words[name]) {
				t.Errorf("%s is one of %v, and not %v", name, words[name], values)
			}
		}
		if len(documented) > 0 {
			_, taken, _ := strings.Cut(s.expect(http.StatusBadRequest, "", r.pattern+"?typo=1", "", asAdmin), "there are: ")
			if taken := strings.Split(strings.Trim(taken, "\"}\n"), ", "); !slices.Equal(slices.Sorted(slices.Values(taken)), slices.Sorted(slices.Values(documented))) {
				t.Errorf("%s takes %v, and not %v", r.pattern, taken, documented)
			}
		}
	}
	fields, _ := theSpec().find("components", "schemas", "Question", "properties")
	own := slices.DeleteFunc(reflect.VisibleFields(reflect.TypeFor[client.Question]()), func(f reflect.StructField) bool { return f.Anonymous })
	for _, field := range own {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); fields[name] == nil || len(fields) != len(own) {
			t.Errorf("a question's fields differ at %s", name)
		}
	}
	s.expect(http.StatusOK, "openapi: 3.1.0", "GET /v1/openapi.yaml", "", asAdmin)
	s.expect(http.StatusOK, "gpucast placement", "GET /schemas/public/placement.v1.json", "", asAdmin)
}

func TestTheCheckOfAnswersCanFail(t *testing.T) {
	for _, change := range [][2]string{{`"job_id"`, `"extra":1,"job_id"`}, {`"bound_bytes"`, `"ceiling"`}, {`"phase":"final"`, `"phase":"over"`}} {
		response := newSite(t).do("GET /v1/jobs?limit=1", "")
		response.Body = bytes.NewBufferString(strings.Replace(response.Body.String(), change[0], change[1], 1))
		if theSpec().check("GET /v1/jobs", response) == nil {
			t.Errorf("%s passes", change[1])
		}
	}
}
