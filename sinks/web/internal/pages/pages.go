// Package pages draws the dashboard. Each page is whole HTML that a link names in
// full; its script only keeps it up to date, and adds keys.
package pages

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"embed"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"gpucast/internal/prices"
	"gpucast/sinks/internal/chart"
	"gpucast/sinks/web/internal/access"
	"gpucast/sinks/web/internal/store"
)

var (
	//go:embed templates/*.html
	templateFiles embed.FS
	//go:embed static/dashboard.css
	style string
	//go:embed static/dashboard.js
	script string
)

var templates = sync.OnceValue(func() *template.Template {
	t := template.Must(template.New("").Funcs(functions()).Parse(chart.Templates))
	return template.Must(t.ParseFS(templateFiles, "templates/*.html"))
})

// staticVersion is in the links to the style and the script, so that they can be cached for good.
var staticVersion = sync.OnceValue(func() string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(chart.Style+style+script)))[:12]
})

// ServeStatic answers a request for the style or the script, and reports whether it was one.
func ServeStatic(w http.ResponseWriter, r *http.Request) bool {
	var mediaType, body string
	switch r.URL.Path {
	case "/dashboard.css":
		mediaType, body = "text/css", chart.Style+style
	case "/dashboard.js":
		mediaType, body = "text/javascript", script
	default:
		return false
	}
	w.Header().Set("Content-Type", mediaType+"; charset=utf-8")
	w.Header().Set("Cache-Control", "max-age=31536000, immutable")
	_, _ = w.Write([]byte(body)) // The browser has gone.
	return true
}

// A Request is all that a page is drawn from.
type Request struct {
	access.View
	Store *store.Store
	Query url.Values
	Zone  *time.Location
	// Theme is "light", "dark", or empty to follow the system.
	Theme string

	// Cluster has no name until there is a result.
	Cluster store.Cluster
	NowMs   int64
	// EndMs is the end of a replay, if the page stands at an earlier time.
	EndMs int64
	// Replay says that the results are of files, and will not change.
	Replay          bool
	About, Version  string
	Troubles, Files []string
	Input           Input
	Prices          prices.List
}

// Input describes the files of a replay.
type Input struct {
	// Notes say what was assumed or left out, and Skipped counts the rows that could not be read.
	Notes   []string
	Skipped int
	// HourZeroMs has, for each cluster whose input counts hours, the time of hour 0.
	HourZeroMs map[string]int64
}

// NewRequest reads the reader's choices. A time zone in the link wins over the one in the browser's cookie.
func NewRequest(request *http.Request, view access.View, results *store.Store) (*Request, error) {
	cookie := func(name string) string {
		c, err := request.Cookie("gpucast-" + name)
		if err != nil {
			return ""
		}
		return c.Value
	}
	r := &Request{View: view, Store: results, Query: request.URL.Query(), Zone: time.UTC}
	if theme := cookie("theme"); theme == "light" || theme == "dark" {
		r.Theme = theme
	}
	if zone, err := time.LoadLocation(cmp.Or(r.Query.Get("tz"), cookie("tz"))); err == nil {
		r.Zone = zone
	} else if r.Query.Get("tz") != "" {
		return r, fmt.Errorf("%.60q is not a time zone like Europe/Paris", r.Query.Get("tz"))
	}
	return r, nil
}

// Missing is the error for a page about something that is not there.
type Missing string

func (m Missing) Error() string { return string(m) }

// A Page is one that is ready to draw.
type Page struct {
	*Request
	// Path names its template too. Tab is the path of the tab that it is under.
	Path, Tab, Title string
	Data             any
	// Content is the page less its frame, once that is drawn.
	Content template.HTML
	// Root leads from the page's address to the dashboard's.
	Root string
}

func (r *Request) page(path, tab, title string, data any) Page {
	return Page{Request: r, Path: path, Tab: tab, Title: title, Data: data}
}

// Render returns the page's HTML.
func (p Page) Render() ([]byte, error) {
	var content, whole bytes.Buffer
	if err := templates().ExecuteTemplate(&content, p.Path+".html", p); err != nil {
		return nil, err
	}
	p.Content = template.HTML(content.String()) // The template has escaped it.
	err := templates().ExecuteTemplate(&whole, "layout.html", p)
	return whole.Bytes(), err
}

// Fail answers with a page that gives an error.
func Fail(w http.ResponseWriter, request *http.Request, status int, cause error) {
	r, _ := NewRequest(request, access.View{}, nil) // The error may be about the zone.
	r.Query = nil
	page := r.page("error", "", http.StatusText(status), cause.Error())
	page.Root = strings.Repeat("../", max(0, strings.Count(request.URL.EscapedPath(), "/")-1))
	body, err := page.Render()
	if err != nil {
		http.Error(w, cause.Error(), status)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = w.Write(body) // The browser has gone.
}

// Link returns the address of a page, with pairs of parameters. It keeps the cluster and the link's zone.
// Addresses are relative, so a proxy may serve the dashboard under any path.
func (r *Request) Link(path string, pairs ...any) string {
	query := url.Values{"tz": {r.Query.Get("tz")}}
	if len(r.Clusters()) > 1 {
		query.Set("cluster", r.Cluster.Name)
	}
	return link(path, query, pairs)
}

// With returns the address of this page with some parameters changed.
func (p Page) With(pairs ...any) string { return link(p.Path, p.sameQuery(), pairs) }

func (r *Request) sameQuery() url.Values {
	query := url.Values{}
	for name := range r.Query {
		query.Set(name, r.Query.Get(name))
	}
	return query
}

func link(path string, query url.Values, pairs []any) string {
	for i := 0; i+1 < len(pairs); i += 2 {
		query.Set(fmt.Sprint(pairs[i]), fmt.Sprint(pairs[i+1]))
	}
	for name := range query {
		if query.Get(name) == "" {
			delete(query, name)
		}
	}
	if path == "overview" {
		path = "./"
	}
	return strings.TrimSuffix(path+"?"+query.Encode(), "?")
}

// Clusters lists the clusters that there are results of.
func (r *Request) Clusters() []store.Cluster {
	if r.Store == nil {
		return nil
	}
	return r.Store.Clusters()
}

// IsAdmin reports whether the reader may see what users run.
func (r *Request) IsAdmin() bool { return r.Role == access.Admin }

// SeesAll reports whether the reader may see every user's jobs.
func (r *Request) SeesAll() bool { return r.Role >= access.Reader }

// A Tab is one of the header's links.
type Tab struct{ Path, Title, Key string }

// Tabs lists the header's links.
func (Page) Tabs() []Tab {
	return []Tab{
		{"overview", "Overview", "o"}, {"partition", "Forecasts", "f"}, {"jobs", "Jobs", "j"}, {"waste", "Waste", "w"}, {"savings", "Savings", "s"},
		{"placement", "Placement", "p"}, {"advise", "Advise", "a"}, {"health", "Health", "h"},
	}
}

// staleAfterMs is the age of a live cluster's latest result at which every page warns. An hour always gives one.
const staleAfterMs = 75 * 60 * 1000

// Stale reports whether the cluster's results have stopped coming.
func (r *Request) Stale() bool {
	return r.Cluster.Name != "" && r.NowMs-r.Cluster.TimeMs > staleAfterMs
}
