package advice

import (
	"strings"
	"testing"

	"gpucast/internal/units"
	"gpucast/schemas"
)

func TestWhichGPUsHaveRoom(t *testing.T) {
	card := func(uuid string, usedGiB, freeGiB int64) Card {
		return Card{UUID: uuid, UsedBytes: usedGiB * units.GiB, FreeBytes: freeGiB * units.GiB}
	}
	all := []Card{card("busy", 20, 120), card("large", 0, 80), card("small", 0, 24)}
	for _, c := range []struct {
		gpus     int32
		boundGiB int64
		cards    []Card
		want     string
	}{
		{1, 10, all, "=small\n"},
		{1, 30, all, "=large\n"},
		{1, 100, all, "slow each other.\nexport CUDA_VISIBLE_DEVICES=busy\n"},
		{2, 30, all, "=large,busy\n"},
		{3, 30, all, "it takes 3 GPUs"},
		{1, 130, all, "should have 130 GiB free"},
		{1, 0, all, "=large\n"},
		{1, 0, all[:1], "nothing else on it"},
		{1, 10, []Card{card("x; reboot", 0, 24)}, "24 GiB free)\n$"},
	} {
		sizing := &schemas.Sizing{}
		if c.boundGiB > 0 {
			sizing.Vram = &schemas.Estimate{EstimateBytes: units.GiB, BoundBytes: c.boundGiB * units.GiB, Confidence: schemas.ConfidenceMeasured}
		}
		if text := OnCommand(&schemas.Job{Gpus: &c.gpus}, sizing, c.cards).Text(); !strings.Contains(text+"$", c.want) {
			t.Errorf("%d of %d GiB: no %q in\n%s", c.gpus, c.boundGiB, c.want, text)
		}
	}
}
