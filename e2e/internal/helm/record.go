package helm

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"io"

	corev1 "k8s.io/api/core/v1"
)

// MarkUninstalling changes the record of a deployed release as Helm does when it begins an uninstall.
func MarkUninstalling(record *corev1.Secret) error {
	packed, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(record.Data["release"])))
	if err != nil {
		return err
	}
	text, err := io.ReadAll(packed)
	if err != nil {
		return err
	}
	// Helm also reads a record that is not compressed.
	text = bytes.Replace(text, []byte(`"status":"deployed"`), []byte(`"status":"uninstalling"`), 1)
	record.Data["release"] = base64.StdEncoding.AppendEncode(nil, text)
	record.Labels["status"] = "uninstalling"
	return nil
}
