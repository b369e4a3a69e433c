package clickhouse

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"gpucast/internal/prices"
)

// storePrices replaces the prices that the views of cost use, for all time.
func storePrices(ctx context.Context, conn clickhouse.Conn, list prices.List) error {
	batch, err := conn.PrepareBatch(ctx, "INSERT INTO price_rows (stored, priced, currency, gpu_names, gpu_prices, cpu_price, ram_gib_price)")
	if err != nil {
		return err
	}
	names := each(list.GPUs, func(gpu prices.GPU) string { return strings.Join(gpu.Words, " ") })
	amounts := each(list.GPUs, func(gpu prices.GPU) float64 { return gpu.Price })
	if err := batch.Append(time.Now(), list.Any(), list.Currency, names, amounts, list.CPU, list.RAMGiB); err != nil {
		return errors.Join(err, batch.Abort())
	}
	return batch.Send()
}
