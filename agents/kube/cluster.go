package kube

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"gpucast/internal/health"
	"gpucast/internal/pods"
)

// A Cluster is a connection to an API server. Only the core group's types are linked in, which keeps the binary small.
type Cluster struct {
	client *rest.RESTClient
	// others reads the other groups.
	others *dynamic.DynamicClient
}

// Connect reads a kubeconfig file: this one, else the usual ones, else the pod's own service account. It calls nothing yet.
func Connect(kubeconfig string) (*Cluster, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = kubeconfig
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{}).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no Kubernetes cluster is set up here; give --kubeconfig, or run this in a pod")
	}
	scheme := runtime.NewScheme()
	if err := errors.Join(err, corev1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	config.UserAgent = "gpucast"
	config.QPS, config.Burst = 20, 50
	others, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	config.APIPath = "/api"
	config.GroupVersion = &corev1.SchemeGroupVersion
	config.NegotiatedSerializer, config.ContentType = serializer.NewCodecFactory(scheme).WithoutConversion(), runtime.ContentTypeProtobuf
	// The informers' troubles are reported through the health checks.
	klog.SetLogger(logr.Discard())
	client, err := rest.RESTClientFor(config)
	return &Cluster{client, others}, err
}

// ping fails unless the resources can be listed. An informer retries in silence, and goes on showing what it last saw.
func (c *Cluster) ping(ctx context.Context, resources ...string) error {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	for _, resource := range resources {
		if err := c.client.Get().Resource(resource).Param("limit", "1").Do(ctx).Error(); err != nil {
			return fmt.Errorf("listing %s: %w", resource, err)
		}
	}
	return nil
}

// watch starts an informer on a resource of the core group, which ends with ctx. changed is given each object that is new, changed or gone.
func (c *Cluster) watch(ctx context.Context, running *sync.WaitGroup, resource string, kind runtime.Object, changed func(object any, deleted bool)) (cache.Store, cache.InformerSynced) {
	return inform(ctx, running, cache.NewListWatchFromClient(c.client, resource, metav1.NamespaceAll, fields.Everything()), kind, slim, changed)
}

func inform(ctx context.Context, running *sync.WaitGroup, source cache.ListerWatcher, kind runtime.Object, transform cache.TransformFunc, changed func(object any, deleted bool)) (cache.Store, cache.InformerSynced) {
	store, controller := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: source, ObjectType: kind, Transform: transform,
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc: func(object any) { changed(object, false) },
			UpdateFunc: func(old, object any) {
				// After a break in the watch, one that was made again under its old name comes as a change.
				if old.(metav1.Object).GetUID() != object.(metav1.Object).GetUID() {
					changed(old, true)
				}
				changed(object, false)
			},
			DeleteFunc: func(object any) {
				if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
					object = missed.Obj
				}
				changed(object, true)
			},
		},
	})
	running.Go(func() { controller.RunWithContext(ctx) })
	return store, controller.HasSynced
}

// slim drops what is large and not read. Most pods have no GPU, and only their names are kept.
func slim(object any) (any, error) {
	switch o := object.(type) {
	case *corev1.Pod:
		if !pods.HasGPU(o) && len(o.Spec.ResourceClaims) == 0 {
			return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: o.Namespace, Name: o.Name, UID: o.UID, ResourceVersion: o.ResourceVersion}}, nil
		}
		o.ManagedFields, o.Spec.Volumes = nil, nil
	case *corev1.Node:
		o.ManagedFields, o.Status.Images = nil, nil
	}
	return object, nil
}

// WatchPods gives changed each pod that is new, changed or gone, until ctx ends. One with no GPU and no claim has only its names.
// It returns when changed has had every pod that there is, with a function that finds one by its name, or gives nil.
func (c *Cluster) WatchPods(ctx context.Context, running *sync.WaitGroup, check *health.Check, changed func(pod *corev1.Pod, deleted bool)) func(namespace, name string) *corev1.Pod {
	_ = check.Retry(ctx, func() error { return c.ping(ctx, "pods") }) // It gives up only when ctx ends.
	store, synced := c.watch(ctx, running, "pods", &corev1.Pod{}, func(object any, deleted bool) { changed(object.(*corev1.Pod), deleted) })
	cache.WaitForCacheSync(ctx.Done(), synced)
	return func(namespace, name string) *corev1.Pod {
		object, _, _ := store.GetByKey(namespace + "/" + name) // A store in memory does not fail.
		pod, _ := object.(*corev1.Pod)
		return pod
	}
}

// Evict has a pod deleted, within its disruption budget. A pod that has already gone is no error.
func (c *Cluster) Evict(ctx context.Context, pod *corev1.Pod) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	// The UID spares a new pod of the same name, as a StatefulSet makes.
	eviction := fmt.Sprintf(`{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": %q}, "deleteOptions": {"preconditions": {"uid": %q}}}`, pod.Name, pod.UID)
	request := c.client.Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").MaxRetries(0)
	err := request.SetHeader("Content-Type", runtime.ContentTypeJSON).Body([]byte(eviction)).Do(ctx).Error()
	// A conflict may also be a race for the budget, so only the one that names the UID means that the pod has gone.
	if apierrors.IsNotFound(err) || (apierrors.IsConflict(err) && strings.Contains(err.Error(), string(pod.UID))) {
		return nil
	}
	return err
}
