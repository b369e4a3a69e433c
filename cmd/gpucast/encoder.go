package main

import "github.com/spf13/cobra"

func encoderCommands() []*cobra.Command { return nil }
