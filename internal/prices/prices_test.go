package prices_test

import (
	"strings"
	"testing"

	"gpucast/internal/prices"
)

func TestAModelGetsItsMostParticularPrice(t *testing.T) {
	var list prices.List
	if err := list.Set(`TRESBillingWeights="CPU=0.5, Mem=0.25G,GRES/gpu=1,GRES/gpu:a100=4,a100_80gb=6,l4=2"`); err != nil {
		t.Fatal(err)
	}
	for model, want := range map[string]float64{"a100": 4, "NVIDIA A100-SXM4-80GB": 6, "a10": 1, "L40S": 1, "NVIDIA L4": 2, "": 1} {
		if got, isPriced := list.OfGPU(model); got != want || !isPriced {
			t.Errorf("%q costs %v", model, got)
		}
	}
	if list.CPU != 0.5 || list.RAMGiB != 0.25 {
		t.Errorf("got %+v", list)
	}
}

func TestAModelThatIsNotListedHasNoPrice(t *testing.T) {
	var list prices.List
	if err := list.Set("h100=3,mem=0.5M"); err != nil || list.RAMGiB != 512 {
		t.Fatal(list, err)
	}
	if _, isPriced := list.OfGPU("t4"); isPriced {
		t.Error("a t4 is taken to be free")
	}
}

func TestUnclearPricesAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"mem=0.004": "mem=0.004G for a GiB", "a100=1,5": "decimal point", "a100=$2": "no currency", "gpu=-1": "hourly price", "gpu=NaN": "hourly price",
		"ram=1": "only a GPU model", "license/matlab=1": "only a GPU model", "a100=1,A100=2": "already",
	} {
		if err := new(prices.List).Set(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
