package send

import (
	"errors"
	"fmt"
	"net/mail"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"gpucast/internal/config"
	"gpucast/sinks/digest"
)

// Flags say where messages go.
type Flags struct {
	// Send is false unless messages are to be sent.
	Send bool

	smtp                   smtpFlags
	outbox, webhookFile    string
	domain                 string
	admins, leads, aliases []string
	repeatAfter            config.Duration
}

// Register adds the flags.
func (f *Flags) Register(flags *pflag.FlagSet) {
	f.repeatAfter = config.Duration(4 * 7 * 24 * time.Hour)
	flags.BoolVar(&f.Send, "send", false, "send the messages too, by --smtp or --webhook-file")
	f.smtp.register(flags)
	flags.StringVar(&f.domain, "mail-domain", "", "`DOMAIN` that makes an address of a login name")
	flags.StringSliceVar(&f.aliases, "mail-users", nil, "`PAIRS` like ann=a.smith@example.org, for users whose address is not NAME@DOMAIN")
	flags.StringSliceVar(&f.leads, "mail-leads", nil, "`PAIRS` of an account and its lead's login name or address, like vision=ann")
	flags.StringSliceVar(&f.admins, "mail-admins", nil, "login names or `ADDRESSES` that get the admins' message")
	flags.StringVar(&f.webhookFile, "webhook-file", "", "`FILE` with the URL of a Slack-style webhook, which gets only the admins' message")
	flags.StringVar(&f.outbox, "outbox", "", "`DIR` that remembers what has been sent, and keeps what could not be")
	flags.Var(&f.repeatAfter, "repeat-after", "how long until a user is told the same thing again")
}

// Load checks the flags and reads their files. It returns nil without --send.
func (f *Flags) Load() (s *Sender, err error) {
	if !f.Send {
		return nil, nil
	}
	s = &Sender{outbox: f.outbox, repeatAfter: time.Duration(f.repeatAfter), book: book{domain: f.domain, of: map[recipient][]string{}}}
	s.mailer, err = f.smtp.load()
	switch {
	case err != nil:
		return nil, err
	case s.mailer == nil && f.webhookFile == "":
		return nil, errors.New("--send needs --smtp or --webhook-file")
	case s.mailer != nil && f.domain == "" && len(f.aliases)+len(f.leads)+len(f.admins) == 0:
		return nil, errors.New("--smtp needs someone to write to: give --mail-domain, --mail-users, --mail-leads or --mail-admins")
	case f.outbox == "":
		return nil, errors.New("--send needs --outbox, a folder that lasts, so that nothing is sent twice")
	}
	if f.webhookFile != "" {
		s.webhook, err = readWebhook(f.webhookFile)
		if err != nil {
			return nil, err
		}
	}
	return s, f.fill(s.book)
}

func readWebhook(path string) (string, error) {
	address, err := config.ReadSecret("webhook-file", path)
	if err != nil {
		return "", err
	}
	address = strings.TrimSpace(address)
	if parsed, err := url.Parse(address); err != nil || parsed.Host == "" || (parsed.Scheme != "https" && parsed.Scheme != "http") {
		return "", errors.New("--webhook-file must hold a URL that starts with https://")
	}
	return address, nil
}

func (f *Flags) fill(b book) error {
	if f.domain != "" && b.addressOf("user") == "" {
		return fmt.Errorf("--mail-domain: %q is not a domain like example.org", f.domain)
	}
	var admins []string
	for _, admin := range f.admins {
		admins = append(admins, "="+admin)
	}
	// Users come first, since the others may be given by login name.
	for _, list := range []struct {
		flag     string
		audience digest.Audience
		pairs    []string
	}{{"mail-users", digest.Users, f.aliases}, {"mail-leads", digest.Accounts, f.leads}, {"mail-admins", digest.Admins, admins}} {
		for _, pair := range list.pairs {
			name, who, _ := strings.Cut(pair, "=")
			addresses := b.resolve(strings.TrimSpace(who))
			if len(addresses) == 0 {
				return fmt.Errorf("--%s: %q gives no address; a login name needs --mail-domain", list.flag, strings.TrimPrefix(pair, "="))
			}
			to := recipient{list.audience, strings.TrimSpace(name)}
			b.of[to] = append(b.of[to], addresses...)
		}
	}
	return nil
}

type recipient struct {
	audience digest.Audience
	name     string
}

// A book has people's addresses.
type book struct {
	domain string
	of     map[recipient][]string
}

// addressOf returns a login name's address at the site's domain, or "". A name that holds an @ or the like must not choose another.
func (b book) addressOf(login string) string {
	address := login + "@" + b.domain
	if parsed, err := mail.ParseAddress(address); err != nil || parsed.Address != address || strings.ContainsAny(login, "@%!") {
		return ""
	}
	return address
}

func (b book) ofUser(login string) []string {
	if known := b.of[recipient{digest.Users, login}]; known != nil {
		return known
	}
	if address := b.addressOf(login); address != "" {
		return []string{address}
	}
	return nil
}

// resolve reads an address or a login name that an admin has given.
func (b book) resolve(who string) []string {
	if parsed, err := mail.ParseAddress(who); err == nil {
		return []string{parsed.Address}
	}
	return b.ofUser(who)
}

func (b book) ofMessage(m digest.Message) []string {
	if m.Audience == digest.Users {
		return b.ofUser(m.Name)
	}
	return b.of[recipient{m.Audience, m.Name}]
}
