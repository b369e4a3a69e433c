package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"
)

// An extension is a kind of object that a cluster may or may not have.
type extension struct {
	group, resource string
	// versions has those that can be read, the preferred first.
	versions []string
	// empty returns the struct that holds the few fields that are read.
	empty func() metav1.Object
}

// meta is the start of each such struct.
type meta struct {
	metav1.ObjectMeta `json:"metadata"`
}

var (
	kueueVersions = []string{"v1beta2", "v1beta1"}
	draVersions   = []string{"v1", "v1beta2"}
)

// extensions must agree with the collector's role in the chart.
var extensions = []extension{
	{"kueue.x-k8s.io", "workloads", kueueVersions, func() metav1.Object { return &workload{} }},
	{"kueue.x-k8s.io", "clusterqueues", kueueVersions, func() metav1.Object { return &kueueQuota{} }},
	{"kueue.x-k8s.io", "cohorts", kueueVersions, func() metav1.Object { return &kueueQuota{} }},
	{"kueue.x-k8s.io", "resourceflavors", kueueVersions, func() metav1.Object { return &flavor{} }},
	{"scheduling.volcano.sh", "podgroups", []string{"v1beta1"}, func() metav1.Object { return &podGroup{} }},
	{"scheduling.volcano.sh", "queues", []string{"v1beta1"}, func() metav1.Object { return &volcanoQueue{} }},
	{"batch.volcano.sh", "jobs", []string{"v1alpha1"}, func() metav1.Object { return &volcanoJob{} }},
	{"ray.io", "rayjobs", []string{"v1"}, func() metav1.Object { return &rayJob{} }},
	{"resource.k8s.io", "resourceclaims", draVersions, func() metav1.Object { return &claim{} }},
	{"resource.k8s.io", "resourceclaimtemplates", draVersions, func() metav1.Object { return &claimTemplate{} }},
	{"resource.k8s.io", "deviceclasses", draVersions, func() metav1.Object { return &deviceClass{} }},
	{"resource.k8s.io", "resourceslices", draVersions, func() metav1.Object { return &resourceSlice{} }},
}

func (e extension) String() string { return e.resource + "." + e.group }

// read is the informer's transform. An object that has been read already is returned as it is.
func (e extension) read(object any) (any, error) {
	raw, isRaw := object.(*unstructured.Unstructured)
	if !isRaw {
		return object, nil
	}
	data, err := raw.MarshalJSON()
	if err != nil {
		return nil, err
	}
	kept := e.empty()
	if json.Unmarshal(data, kept) != nil {
		// Some kinds do not check their templates of pods. One such object must not stop the rest from being seen.
		return &metav1.ObjectMeta{Namespace: raw.GetNamespace(), Name: raw.GetName(), UID: raw.GetUID(), ResourceVersion: raw.GetResourceVersion()}, nil //nolint:nilerr // See above.
	}
	kept.SetManagedFields(nil)
	kept.SetAnnotations(nil)
	return kept, nil
}

// served returns the API's groups and versions, each as "group/version".
func (c *Cluster) served(ctx context.Context) (served []string, err error) {
	data, err := c.client.Get().AbsPath("/apis").SetHeader("Accept", runtime.ContentTypeJSON).DoRaw(ctx)
	var list metav1.APIGroupList
	if err == nil {
		err = json.Unmarshal(data, &list)
	}
	if err != nil {
		return nil, fmt.Errorf("listing the API's groups: %w", err)
	}
	for _, group := range list.Groups {
		for _, version := range group.Versions {
			served = append(served, version.GroupVersion)
		}
	}
	return served, nil
}

// locate returns the version in which an extension can be listed. found is false if the cluster does not have it.
func (c *Cluster) locate(ctx context.Context, e extension, served []string) (at schema.GroupVersionResource, found bool, err error) {
	for _, version := range e.versions {
		if !slices.Contains(served, e.group+"/"+version) {
			continue
		}
		at = schema.GroupVersionResource{Group: e.group, Version: version, Resource: e.resource}
		_, err = c.others.Resource(at).List(ctx, metav1.ListOptions{Limit: 1})
		if !apierrors.IsNotFound(err) {
			return at, err == nil, err
		}
	}
	return at, false, nil
}

// followExtensions starts an informer on each extension that the cluster has gained, and waits until those have listed it.
func (c *collector) followExtensions(ctx context.Context, running *sync.WaitGroup) error {
	asking, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	served, err := c.API.served(asking)
	if err != nil {
		return err
	}
	for _, e := range extensions {
		if c.followed[e.String()] != nil {
			continue
		}
		at, found, err := c.API.locate(asking, e, served)
		switch {
		case apierrors.IsForbidden(err):
			if !c.refused[e.String()] {
				c.Board.Log.Warn("these objects are not seen, since the collector may not list and watch them", "resource", e.String())
			}
			c.refused[e.String()] = true
		case err != nil:
			return fmt.Errorf("listing %s: %w", e, err)
		case found:
			resource := c.API.others.Resource(at)
			source := &cache.ListWatch{
				ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
					return resource.List(ctx, options)
				},
				WatchFuncWithContext: resource.Watch,
			}
			_, c.followed[e.String()] = inform(ctx, running, source, &unstructured.Unstructured{}, e.read, c.changed)
			c.Board.Log.Info("following", "resource", e.String())
		}
	}
	for name, synced := range c.followed {
		if !cache.WaitForCacheSync(asking.Done(), synced) {
			return fmt.Errorf("%s have not all been listed yet", name)
		}
	}
	return nil
}
