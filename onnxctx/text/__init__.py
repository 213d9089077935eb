"""Operations on tensors of text, with the answers that Python gives for any Unicode and with no locale."""
