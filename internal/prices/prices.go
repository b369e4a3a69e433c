// Package prices holds what a site charges for an hour of a GPU, a CPU and a GiB of RAM.
package prices

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"gpucast/internal/cards"
	"gpucast/internal/units"
)

// A List is a site's prices. The zero value has none.
type List struct {
	// GPUs has the most particular name first. One with no words is for any other model.
	GPUs []GPU
	// CPU and RAMGiB are 0 where they are not charged for.
	CPU, RAMGiB float64
	// Currency is only shown.
	Currency string
	// Text is the list as it was given.
	Text string
}

// A GPU is the price of the models whose names have all of some words.
type GPU struct {
	Words []string
	Price float64
}

// Register adds the flags that fill the list.
func (l *List) Register(flags *pflag.FlagSet) {
	flags.Var(l, "prices", "`LIST` of hourly prices, as in h200=4,l40s=1.2,gpu=1,cpu=0.02,mem=0.004G, or Slurm's TRESBillingWeights")
	flags.StringVar(&l.Currency, "currency", "", "`NAME` of what --prices are in, such as EUR or SU")
}

// Any reports whether anything has a price.
func (l List) Any() bool { return l.Text != "" }

// OfGPU returns the price of an hour of one GPU of a model, and whether it has one. Where no GPU has a price, all are free.
func (l List) OfGPU(model string) (float64, bool) {
	words := cards.Words(model)
	for _, gpu := range l.GPUs {
		if !slices.ContainsFunc(gpu.Words, func(word string) bool { return !slices.Contains(words, word) }) {
			return gpu.Price, true
		}
	}
	return 0, l.Any() && len(l.GPUs) == 0
}

// Spell returns an amount of money with its currency.
func (l List) Spell(amount float64) string {
	if math.IsNaN(amount) {
		return units.Number(amount)
	}
	text := units.Number(amount)
	if math.Abs(amount) < 100 {
		text = strconv.FormatFloat(amount, 'f', 2, 64)
	}
	return strings.TrimSpace(text + " " + l.Currency)
}

// String returns the list as it was given.
func (l *List) String() string { return l.Text }

// Type names the kind of flag.
func (*List) Type() string { return "prices" }

// Set adds the prices in a text.
func (l *List) Set(text string) error {
	text = strings.Trim(strings.TrimPrefix(strings.TrimSpace(text), "TRESBillingWeights="), `"`)
	for item := range strings.SplitSeq(text, ",") {
		if err := l.add(strings.ToLower(strings.TrimSpace(item))); err != nil {
			return fmt.Errorf("%q: %w", item, err)
		}
	}
	l.Text = strings.TrimPrefix(l.Text+","+text, ",")
	slices.SortStableFunc(l.GPUs, func(a, b GPU) int { return cmp.Compare(len(b.Words), len(a.Words)) })
	return nil
}

// unitsInAGiB is by the letter that ends a price of memory.
var unitsInAGiB = map[string]float64{"k": 1 << 20, "m": 1 << 10, "g": 1, "t": 1.0 / (1 << 10)}

func (l *List) add(item string) error {
	name, amount, _ := strings.Cut(item, "=")
	name, amount = strings.TrimSpace(name), strings.TrimSpace(amount)
	scale := 1.0
	if name == "mem" {
		number := strings.TrimRight(amount, "kmgt")
		scale = unitsInAGiB[amount[len(number):]]
		amount = number
	}
	price, err := strconv.ParseFloat(amount, 64)
	if err != nil || !(price >= 0 && price <= 1e12) || name == "" {
		return errNoPrice
	}
	model := strings.TrimPrefix(strings.TrimPrefix(name, "gres/"), "gpu:")
	switch {
	case scale == 0:
		// Slurm takes a bare weight to be for a MiB, and people take it to be for a GiB.
		return fmt.Errorf("say what amount of RAM this is for: mem=%sG for a GiB, or mem=%[1]sM for a MiB, as Slurm would read it", amount)
	case name == "mem":
		l.RAMGiB = price * scale
	case name == "cpu":
		l.CPU = price
	case name == "ram" || name == "memory" || name == "node" || name == "energy" || strings.Contains(model, "/"):
		return errNotPriced
	default:
		return l.addGPU(model, price)
	}
	return nil
}

func (l *List) addGPU(model string, price float64) error {
	gpu := GPU{Words: cards.Words(model), Price: price}
	if model == "gpu" {
		gpu.Words = nil
	}
	if slices.ContainsFunc(l.GPUs, func(other GPU) bool { return slices.Equal(other.Words, gpu.Words) }) {
		return errTwice
	}
	l.GPUs = append(l.GPUs, gpu)
	return nil
}

var (
	errNoPrice   = errors.New("give a name and an hourly price with a decimal point and no currency, as in a100=1.5")
	errNotPriced = errors.New("only a GPU model, gpu, cpu and mem can have a price")
	errTwice     = errors.New("that model has a price already")
)
