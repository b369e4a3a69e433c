package send

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// inert keeps users' text from being a mention or a link in Slack, or from ending the block that makes it plain text in Mattermost too.
var inert = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "`", "'")

func post(ctx context.Context, address, text string) error {
	body, err := json.Marshal(map[string]string{"text": "```\n" + inert.Replace(text) + "```"})
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return errors.New("its URL is not valid")
	}
	request.Header.Set("Content-Type", "application/json")
	// A redirect would turn the POST into a GET, which a sign-on page answers with 200.
	client := http.Client{Timeout: 30 * time.Second, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if withURL := new(url.Error); errors.As(err, &withURL) {
		return withURL.Err // The URL is a secret.
	}
	if err != nil {
		return err
	}
	defer response.Body.Close() //nolint:errcheck // It was not even read.
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("it answered %s", response.Status)
	}
	return nil
}
