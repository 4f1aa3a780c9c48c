package auth

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"time"
)

const expirySize = 8

// Seal wraps a secret for one purpose, until a time. The key comes from the secret itself, so every
// replica that knows the token can open the result, and none can once the token is withdrawn.
func Seal(secret, purpose string, until time.Time) string {
	plain := append(binary.BigEndian.AppendUint64(nil, uint64(until.Unix())), secret...)
	return base64.RawURLEncoding.EncodeToString(sealer(sha256.Sum256([]byte(secret))).Seal(nil, nil, plain, []byte(purpose)))
}

// Unseal returns the secret in what Seal made for this purpose, and its token, while both are still valid.
func (t *Tokens) Unseal(sealed, purpose string) (secret string, token Token, valid bool) {
	box, err := base64.RawURLEncoding.DecodeString(sealed)
	if err != nil {
		return "", Token{}, false
	}
	for _, e := range t.current.Load().entries {
		plain, err := sealer(e.digest).Open(nil, nil, box, []byte(purpose))
		if err == nil && len(plain) > expirySize && time.Now().Unix() < int64(binary.BigEndian.Uint64(plain)) {
			secret = string(plain[expirySize:])
			token, valid = t.Lookup(secret)
			break
		}
	}
	return secret, token, valid
}

func sealer(digest [sha256.Size]byte) cipher.AEAD {
	key := sha256.Sum256(append([]byte("berth seal "), digest[:]...))
	block, _ := aes.NewCipher(key[:])              // fails only for a key of another size
	aead, _ := cipher.NewGCMWithRandomNonce(block) // fails only for another cipher
	return aead
}
