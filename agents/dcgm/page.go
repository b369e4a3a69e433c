package dcgm

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// blank is the least of the numbers by which DCGM says that it has no reading.
const blank = 0x7ffffff0

// A page is what one exporter said.
type page struct {
	host    string
	devices []*device
}

// A device is a card or a MIG slice. A card that several jobs share has each reading once for each.
type device struct {
	uuid, parent, model string
	// readings is keyed by field, less its prefix DCGM_FI_.
	readings map[string]float64
	tenants  []tenant
}

// A tenant is a job with an id, or a pod that is known only by name.
type tenant struct{ id, namespace, pod string }

func readPage(r io.Reader) (page, error) {
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(r)
	if err != nil {
		return page{}, fmt.Errorf("its page is not Prometheus metrics: %.200s", err.Error())
	}
	var p page
	devices := map[string]*device{}
	for _, name := range slices.Sorted(maps.Keys(families)) {
		field, ours := strings.CutPrefix(name, "DCGM_FI_")
		for _, metric := range families[name].Metric {
			labels := map[string]string{}
			for _, label := range metric.Label {
				labels[strings.ToLower(label.GetName())] = label.GetValue()
			}
			if !ours || labels["uuid"] == "" {
				continue
			}
			d := deviceOf(labels)
			if devices[d.uuid] == nil {
				devices[d.uuid], p.devices = d, append(p.devices, d)
			}
			d, p.host = devices[d.uuid], cmp.Or(labels["hostname"], p.host)
			if value := metric.Gauge.GetValue() + metric.Counter.GetValue() + metric.Untyped.GetValue(); value >= 0 && value < blank {
				d.readings[field] = value
			}
			t := tenant{cmp.Or(labels["hpc_job"], labels["pod_uid"]), cmp.Or(labels["namespace"], labels["pod_namespace"]), cmp.Or(labels["pod"], labels["pod_name"])}
			if t.id+t.pod != "" && !slices.Contains(d.tenants, t) {
				d.tenants = append(d.tenants, t)
			}
		}
	}
	if len(p.devices) == 0 {
		return p, errors.New("its page has no DCGM_FI_ metric of a GPU")
	}
	slices.SortFunc(p.devices, func(a, b *device) int { return strings.Compare(a.uuid, b.uuid) })
	return p, nil
}

// deviceOf names a slice after its card and instance, since the exporter does not give its own UUID.
func deviceOf(labels map[string]string) *device {
	d := &device{uuid: labels["uuid"], model: labels["modelname"], readings: map[string]float64{}}
	if instance := labels["gpu_i_id"]; instance != "" {
		d.parent = d.uuid
		d.uuid = d.uuid + "/" + instance
		d.model = labels["gpu_i_profile"]
	}
	return d
}

// read returns the first of the fields that the device has, times scale.
func read[T int64 | uint64 | float64](d *device, scale float64, fields ...string) *T {
	for _, field := range fields {
		if value, found := d.readings[field]; found {
			return new(T(value * scale))
		}
	}
	return nil
}
