package send

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	netmail "net/mail"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
	"github.com/wneessen/go-mail"

	"gpucast/internal/config"
)

type smtpFlags struct {
	server, from, user, passwordFile string
	tls                              config.TLS
}

func (f *smtpFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.server, "smtp", "", "`HOST:PORT` of the mail server")
	flags.StringVar(&f.from, "mail-from", "", "`ADDRESS` that mail comes from")
	flags.StringVar(&f.user, "smtp-user", "", "user `NAME` at the mail server")
	flags.StringVar(&f.passwordFile, "smtp-password-file", "", "`FILE` that holds its password")
	f.tls.Register(flags, "smtp")
}

type mailer struct {
	client *mail.Client
	from   *netmail.Address
}

// implicitTLSPort starts with TLS, where the others turn to it.
const implicitTLSPort = 465

// load returns nil without --smtp.
func (f *smtpFlags) load() (*mailer, error) {
	if f.server == "" {
		return nil, nil
	}
	host, portText, _ := net.SplitHostPort(f.server) // What has no port is refused below.
	port, err := strconv.Atoi(portText)
	if err != nil || host == "" {
		return nil, errors.New("--smtp must look like mail.example.org:587 or localhost:25")
	}
	from, err := netmail.ParseAddress(f.from)
	if err != nil {
		return nil, errors.New("--smtp needs --mail-from, an address like hpc@example.org")
	}
	secure, err := f.tls.Load()
	if err != nil {
		return nil, err
	}
	// Mail holds users' data, so it leaves the machine only under TLS. A local relay's certificate is seldom for "localhost".
	options := []mail.Option{mail.WithPort(port), mail.WithTLSPolicy(mail.TLSMandatory)}
	if secure == nil && (host == "localhost" || net.ParseIP(host).IsLoopback()) {
		options = append(options, mail.WithTLSPolicy(mail.NoTLS))
	}
	if secure != nil {
		secure.ServerName = cmp.Or(secure.ServerName, host)
		options = append(options, mail.WithTLSConfig(secure))
	}
	if port == implicitTLSPort {
		options = append(options, mail.WithSSL())
	}
	if f.user != "" {
		password, err := config.ReadSecret("smtp-password-file", f.passwordFile)
		if err != nil {
			return nil, err
		}
		options = append(options, mail.WithSMTPAuth(mail.SMTPAuthAutoDiscover), mail.WithUsername(f.user), mail.WithPassword(password))
	}
	client, err := mail.NewClient(host, options...)
	return &mailer{client, from}, err
}

// errRefused marks a letter that will never be taken.
var errRefused = errors.New("the mail server refuses that address")

// send calls accepted as soon as the server has the letter, before the goodbyes, whose failure would not undo that.
func (m *mailer) send(ctx context.Context, id string, l letter, accepted func() error) error {
	message := mail.NewMsg()
	if err := errors.Join(message.From(m.from.String()), message.To(l.To)); err != nil {
		return fmt.Errorf("%w: %w", errRefused, err)
	}
	message.Subject(l.Subject)
	// The same id on a second try lets mail systems drop the copy.
	message.SetMessageIDWithValue(id + m.from.Address[strings.LastIndex(m.from.Address, "@"):])
	message.SetGenHeader("Auto-Submitted", "auto-generated")
	message.SetBodyString(mail.TypeTextPlain, l.Text)
	message.AddAlternativeString(mail.TypeTextHTML, l.HTML)
	if err := m.client.DialWithContext(ctx); err != nil {
		return err
	}
	defer m.client.Close() //nolint:errcheck // See above.
	err := m.client.Send(message)
	var failure *mail.SendError
	switch {
	case message.IsDelivered():
		return accepted()
	case errors.As(err, &failure) && failure.Reason == mail.ErrSMTPRcptTo && isUnknownMailbox(failure):
		return fmt.Errorf("%w: %w", errRefused, err)
	}
	return err
}

// isUnknownMailbox tells a bad address from a refusal to relay, which an admin can mend.
func isUnknownMailbox(failure *mail.SendError) bool {
	if status := failure.EnhancedStatusCode(); status != "" {
		return strings.HasPrefix(status, "5.1.")
	}
	return failure.ErrorCode() == 550
}
