"""Operations that `autograd` can differentiate, for networks that users write themselves."""
