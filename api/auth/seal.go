package auth

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"time"
)

const (
	expirySize = 8
	idSize     = 12
)

// Seal wraps a secret for one purpose, until a time. The key comes from the secret itself, so every
// replica that knows the token can open the result, and none can once the token is withdrawn.
func Seal(secret, purpose string, until time.Time) string {
	plain := append(binary.BigEndian.AppendUint64(nil, uint64(until.Unix())), secret...)
	return base64.RawURLEncoding.EncodeToString(sealer(sha256.Sum256([]byte(secret))).Seal(nil, nil, plain, []byte(purpose)))
}

// Unsealed is what Seal wrapped.
type Unsealed struct {
	Secret string
	Until  time.Time
	// ID tells one result of Seal from every other, however it is spelled. It does not help to open or make one.
	ID string
}

// Unseal opens what Seal made for this purpose, while it and its token are still valid. Otherwise it returns the zero value.
func (t *Tokens) Unseal(sealed, purpose string) (opened Unsealed, valid bool) {
	box, err := base64.RawURLEncoding.DecodeString(sealed)
	if err != nil {
		return opened, false
	}
	for _, e := range t.current.Load().entries {
		plain, err := sealer(e.digest).Open(nil, nil, box, []byte(purpose))
		if err != nil || len(plain) <= expirySize {
			continue
		}
		secret, until, id := string(plain[expirySize:]), time.Unix(int64(binary.BigEndian.Uint64(plain)), 0), sha256.Sum256(box)
		if _, known := t.Lookup(secret); known && time.Now().Before(until) {
			return Unsealed{secret, until, base64.RawURLEncoding.EncodeToString(id[:idSize])}, true
		}
	}
	return opened, false
}

func sealer(digest [sha256.Size]byte) cipher.AEAD {
	key := sha256.Sum256(append([]byte("berth seal "), digest[:]...))
	block, _ := aes.NewCipher(key[:])              // fails only for a key of another size
	aead, _ := cipher.NewGCMWithRandomNonce(block) // fails only for another cipher
	return aead
}
