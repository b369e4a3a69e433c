// This example prints each piece of placement advice that can still be followed:
//
//	go run ./sinks/subscribe/example 127.0.0.1:9092
package main

import (
	"context"
	"errors"
	"log"
	"os"
	"os/signal"
	"time"

	"gpucast/schemas/public"
	"gpucast/sinks/subscribe"
)

func main() {
	if len(os.Args) < 2 {
		log.Fatal("give the brokers' addresses")
	}
	if err := follow(os.Args[1:]); !errors.Is(err, context.Canceled) {
		log.Fatal(err)
	}
}

func follow(brokers []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	out := log.New(os.Stdout, "", 0)
	options := subscribe.Options{Brokers: brokers, FromStart: true, Trouble: func(err error) {
		if err != nil {
			log.Print(err)
		}
	}}
	return subscribe.Placements(ctx, options, func(p public.Placement) error {
		if p.Holds(time.Now()) && len(p.Slots) > 0 {
			out.Printf("job %q should run on %q, GPUs %v", p.JobID, p.Slots[0].Node, p.Slots[0].GPUs)
		}
		return nil
	})
}
