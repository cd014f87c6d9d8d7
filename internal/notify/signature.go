package notify

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

// secretFile is the path of a file with one secret, or several during a rotation.
// The file is read for each attempt. An empty path disables signing.
type secretFile string

func parseSecretFile(name string) (secretFile, error) {
	name = strings.TrimSpace(name)
	// Errors quote the file name, so name must not be the secret itself.
	if strings.HasPrefix(name, "whsec_") || strings.Contains(name, "://") {
		return "", errors.New("--webhook-secret-file takes the name of a file: put the secret in one")
	}
	return secretFile(name), nil
}

func parseSecrets(text string) ([]*standardwebhooks.Webhook, error) {
	const hint = `make one with: echo "whsec_$(openssl rand -base64 32)"`
	var signers []*standardwebhooks.Webhook
	for _, secret := range strings.Fields(text) {
		signer, err := standardwebhooks.NewWebhook(secret)
		if err != nil {
			return nil, errors.New("a secret must be whsec_ followed by base64; " + hint)
		}
		signers = append(signers, signer)
	}
	if len(signers) == 0 {
		return nil, errors.New("the file holds no secret; " + hint)
	}
	return signers, nil
}

func (f secretFile) loadSigners() ([]*standardwebhooks.Webhook, error) {
	if f == "" {
		return nil, nil
	}
	return parseFile("--webhook-secret-file", string(f), parseSecrets)
}

// signRequest sets the Standard Webhooks headers in header for the message id with body, using the current time.
func (f secretFile) signRequest(header http.Header, id string, body []byte) error {
	signers, err := f.loadSigners()
	if err != nil {
		return err
	}
	now := time.Now()
	header.Set(standardwebhooks.HeaderWebhookID, id)
	header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	signatures := make([]string, len(signers))
	for i, signer := range signers {
		signatures[i], err = signer.Sign(id, now, body)
		if err != nil {
			return fmt.Errorf("sign the webhook: %w", err)
		}
	}
	if len(signatures) > 0 {
		header.Set(standardwebhooks.HeaderWebhookSignature, strings.Join(signatures, " "))
	}
	return nil
}
