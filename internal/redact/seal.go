package redact

import (
	"crypto/aes"
	"crypto/cipher"
	"encoding/base64"
	"strings"
)

// sealBlock is the length that names are padded to a multiple of, so that a sealed name does not tell how long it is.
const sealBlock = 16

// sealer returns the cipher for one pseudonym's name. Its key is made from the pseudonym, so it only
// ever encrypts one text and needs no nonce. The same name then gives the same bytes, as replays must.
func (k Key) sealer(pseudonym string) (aead cipher.AEAD, nonce []byte) {
	block, _ := aes.NewCipher(k.mac("seal", pseudonym)) // A SHA-256 sum is a valid key.
	aead, _ = cipher.NewGCM(block)                      // AES has the block size that it needs.
	return aead, make([]byte, aead.NonceSize())
}

// Seal returns a user's name in a form that only the key's holders can read. With no key there is nothing to hide, and it returns "".
func (k Key) Seal(name string) string {
	if len(k) == 0 || name == "" {
		return ""
	}
	padded := name + strings.Repeat("\x00", (sealBlock-len(name)%sealBlock)%sealBlock)
	aead, nonce := k.sealer(k.User(name))
	return base64.RawStdEncoding.EncodeToString(aead.Seal(nil, nonce, []byte(padded), nil))
}

// Unseal returns the name behind a pseudonym. It returns "" if sealed is of another name, or was made with another key.
func (k Key) Unseal(pseudonym, sealed string) string {
	data, err := base64.RawStdEncoding.DecodeString(sealed)
	if err != nil {
		return ""
	}
	aead, nonce := k.sealer(pseudonym)
	padded, err := aead.Open(nil, nonce, data, nil)
	if err != nil {
		return ""
	}
	return strings.TrimRight(string(padded), "\x00")
}
