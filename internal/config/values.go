package config

import (
	"errors"
	"regexp"
	"strconv"
	"time"
)

// A Duration is a flag's length of time. Beside Go's units it takes days and weeks, and it is never negative.
type Duration time.Duration

var daysOrWeeks = regexp.MustCompile(`^(\d{1,4})([dw])$`)

// Set reads a length such as 90s, 12h or 4w.
func (d *Duration) Set(text string) error {
	if m := daysOrWeeks.FindStringSubmatch(text); m != nil {
		n, _ := strconv.Atoi(m[1]) // The pattern admits only digits.
		text = strconv.Itoa(n*map[string]int{"d": 24, "w": 7 * 24}[m[2]]) + "h"
	}
	length, err := time.ParseDuration(text)
	if err != nil || length < 0 {
		return errors.New("it must be " + describe(d.Type()))
	}
	*d = Duration(length)
	return nil
}

func (d *Duration) String() string {
	if *d == 0 {
		return "0"
	}
	return time.Duration(*d).String()
}

// Type names the kind of value, for help.
func (*Duration) Type() string { return "duration" }
