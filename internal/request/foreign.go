package request

import (
	"regexp"
	"strconv"
	"strings"
)

// These are the directives of PBS and LSF that sbatch translates. Those that do not bear on the request have no name of sbatch's.
var (
	pbsGrammar = grammar{short: map[byte]string{
		'A': "account:", 'J': "array:", 't': "array:", 'N': "job-name:", 'q': "partition:", 'l': "resources:",
		'a': ":", 'c': ":", 'C': ":", 'e': ":", 'j': ":", 'k': ":", 'm': ":", 'M': ":", 'o': ":", 'p': ":", 'r': ":", 'S': ":", 'u': ":", 'v': ":", 'W': ":",
		'h': "", 'I': "", 'V': "", 'z': "",
	}}
	bsubGrammar = grammar{short: map[byte]string{
		'J': "job-name:", 'M': "mem-per-cpu:", 'n': "ntasks:", 'q': "partition:", 'W': "time:", 'x': "exclusive",
		'c': ":", 'e': ":", 'm': ":", 'o': ":",
	}}
)

// foreignWithin is how many commands sbatch reads past in search of #PBS and #BSUB lines.
const foreignWithin = 100

// readForeign returns the settings of a script's #BSUB lines, or of its #PBS lines if it has none.
func readForeign(lines []line) (map[string]setting, error) {
	kind, g := bsub, bsubGrammar
	words, err := foreignWords(lines, bsub)
	if err == nil && len(words) == 0 {
		kind, g = pbs, pbsGrammar
		words, err = foreignWords(lines, pbs)
	}
	if err != nil {
		return nil, err
	}
	options, err := g.parse(words)
	if err != nil {
		return nil, err
	}
	settings := map[string]setting{}
	for _, o := range options {
		if o.unknown {
			return nil, o.value.errorf("sbatch refuses --%.60s in a %s directive", o.name, kind)
		}
		for _, each := range translate(o, kind) {
			if err := checkValue(each.name, each.value); err != nil {
				return nil, err
			}
			settings[each.name] = setting{word: each.value, dialect: kind}
		}
	}
	return settings, nil
}

func foreignWords(lines []line, kind dialect) ([]word, error) {
	var words []word
	commands := 0
	for _, l := range lines {
		if l.text != "" && l.text[0] != '#' {
			commands++
		}
		if commands > foreignWithin {
			break
		}
		if !strings.HasPrefix(l.text, string(kind)) {
			continue
		}
		own, err := wordsOf(l, len(kind))
		if err != nil {
			return nil, err
		}
		for i := range own {
			if kind == bsub && own[i].text == "-cwd" {
				own[i] = own[i].cut(0, len("-c"))
			}
		}
		words = append(words, own...)
	}
	return words, nil
}

// translate returns the options of sbatch's own that a foreign one stands for.
func translate(o option, kind dialect) []option {
	switch {
	case o.name == "":
		return nil
	case o.name == "resources":
		return pbsResources(o.value)
	case kind == bsub && o.name == "ntasks":
		// Of "least,most" it takes the most.
		o.value = o.value.from(strings.LastIndex(o.value.text, ",") + 1)
	}
	return []option{o}
}

// pbsResource matches an entry of a list such as "select=2:ncpus=8:mem=4gb,walltime=1:00:00". Most values run to the next comma.
var pbsResource = regexp.MustCompile(`(?:^|[,:+])(?:(select|ncpus|mpiprocs|ppn|gpus|nodes)=(\d+)|(\w+)=([^,]*))`)

func pbsResources(list word) []option {
	var options []option
	counts := map[string]int64{}
	for _, at := range pbsResource.FindAllStringSubmatchIndex(list.text, -1) {
		if at[2] >= 0 {
			// A count that is too large is refused with the request.
			counts[list.text[at[2]:at[3]]], _ = strconv.ParseInt(list.text[at[4]:at[5]], 10, 32)
			continue
		}
		value := list.cut(at[8], at[9])
		switch list.text[at[6]:at[7]] {
		case "mem", "h_mem":
			options = append(options, option{name: "mem", value: value})
		case "walltime", "cput":
			options = append(options, option{name: "time", value: value})
		case "naccelerators":
			counts["gpus"], _ = strconv.ParseInt(value.text, 10, 32)
		}
	}
	derive := func(name, prefix string, count int64) {
		if count > 0 {
			options = append(options, option{name: name, value: word{text: prefix + strconv.FormatInt(count, 10), line: list.line}})
		}
	}
	derive("nodes", "", max(counts["select"], counts["nodes"]))
	derive("ntasks", "", counts["ppn"]*max(1, counts["nodes"]))
	derive("gres", "gpu:", counts["gpus"])
	derive("mincpus", "", counts["ncpus"])
	derive("ntasks-per-node", "", counts["mpiprocs"])
	if counts["select"] > 0 && counts["mpiprocs"] > 0 {
		derive("cpus-per-task", "", counts["ncpus"]/counts["mpiprocs"])
	}
	return options
}
