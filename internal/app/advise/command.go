package advise

import (
	"cmp"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"gpucast/internal/advice"
	"gpucast/internal/configs"
	"gpucast/internal/script"
	"gpucast/internal/units"
	"gpucast/internal/workload"
	"gpucast/schemas"
)

// A Command is a command line to advise on, for a machine with no scheduler. It is read, never run.
type Command struct {
	Words []string
	// User defaults to whoever runs this. Cluster may be empty.
	User, Cluster string
	// Notes tell of what could not be read.
	Notes []string
}

// processesFlag matches how the usual launchers are told how many GPUs to take.
var processesFlag = regexp.MustCompile(`\s--(?:nproc[-_]per[-_]node|num[-_]processes|num[-_]gpus|tensor-parallel-size|tp-size)[= ]([1-9]\d?)\b`)

// Ask returns the advice on the command, and the GPUs that have room for it now.
func (c *Command) Ask(ctx context.Context, evidence Evidence) (advice.CommandAnswer, error) {
	// As the node agent would describe it, so that its earlier runs are found.
	line, name := script.OfCommand(c.Words)
	job := &schemas.Job{User: cmp.Or(c.User, login()), Cluster: c.Cluster, Name: name, Gpus: new(int32(1)), WorkloadKey: workload.Complete("", name, line)}
	if match := processesFlag.FindStringSubmatch(line); match != nil {
		gpus, _ := strconv.Atoi(match[1]) // It is digits.
		job.Gpus = new(int32(gpus))
	}
	script.Attach(job, line)
	job.Config, c.Notes = configs.Read(line, ".")
	cards, err := localCards(ctx)
	if server, isServer := evidence.(Server); err != nil && isServer {
		cards, err = server.cards(c.Cluster)
	}
	if err != nil {
		c.Notes = append(c.Notes, fmt.Sprintf("no GPU is named, since what they hold now is not known: %v", err))
	}
	reply, err := evidence.ask(job)
	if err != nil {
		return advice.CommandAnswer{}, err
	}
	return advice.OnCommand(job, reply.GetReply().GetSizing(), cards), nil
}

// localCards asks nvidia-smi, since a server's figures are up to five minutes old.
func localCards(ctx context.Context) ([]advice.Card, error) {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	output, err := exec.CommandContext(ctx, "nvidia-smi", "--query-gpu=index,uuid,name,memory.used,memory.free,mig.mode.current", "--format=csv,noheader,nounits").Output()
	if errors.Is(err, exec.ErrNotFound) {
		return nil, errors.New("nvidia-smi is not on the PATH")
	}
	if err != nil {
		return nil, fmt.Errorf("nvidia-smi: %w", err)
	}
	return cardsIn(string(output))
}

// cardsIn reads the table that [localCards] asks nvidia-smi for.
func cardsIn(table string) (cards []advice.Card, err error) {
	reader := csv.NewReader(strings.NewReader(table))
	reader.TrimLeadingSpace, reader.FieldsPerRecord = true, 6
	rows, err := reader.ReadAll()
	if err != nil {
		return nil, fmt.Errorf("nvidia-smi: %w", err)
	}
	for _, row := range rows {
		index, indexErr := strconv.Atoi(row[0])
		usedMiB, usedErr := strconv.ParseInt(row[3], 10, 32)
		freeMiB, freeErr := strconv.ParseInt(row[4], 10, 32)
		// A card that cannot tell its memory, or that is in slices, cannot be offered.
		if cmp.Or(indexErr, usedErr, freeErr) == nil && row[5] != "Enabled" {
			cards = append(cards, advice.Card{Index: index, UUID: row[1], Model: row[2], UsedBytes: usedMiB * units.MiB, FreeBytes: freeMiB * units.MiB})
		}
	}
	return cards, nil
}

// cards returns the healthy GPUs whose use the server knows: this machine's if it is one of the nodes, or else all.
func (s Server) cards(cluster string) (cards []advice.Card, err error) {
	var page struct {
		Items []struct {
			Cluster, Name       string
			Unavailable, Silent bool
			GPUs                []struct {
				UUID, Model, Fault string
				CapacityBytes      *int64 `json:"capacity_bytes"`
				UsedBytes          *int64 `json:"used_bytes"`
			}
		}
	}
	if err := s.Client.Get(s.Context, "nodes?limit=1000", &page); err != nil {
		return nil, err
	}
	for _, node := range page.Items {
		for i, g := range node.GPUs {
			isOffered := !node.Unavailable && !node.Silent && g.Fault == "" && (cluster == "" || cluster == node.Cluster)
			if isOffered && g.UUID != "" && g.CapacityBytes != nil && g.UsedBytes != nil {
				cards = append(cards, advice.Card{Node: node.Name, Index: i, UUID: g.UUID, Model: g.Model, UsedBytes: *g.UsedBytes, FreeBytes: max(0, *g.CapacityBytes-*g.UsedBytes)})
			}
		}
	}
	if len(cards) == 0 {
		return nil, errors.New("nvidia-smi does not run here, and the server has measured no GPU lately")
	}
	host, _ := os.Hostname() // Without one, no node is this machine.
	host, _, _ = strings.Cut(host, ".")
	if own := slices.DeleteFunc(slices.Clone(cards), func(card advice.Card) bool { return card.Node != host }); len(own) > 0 {
		return own, nil
	}
	return cards, nil
}
