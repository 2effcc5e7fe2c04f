! Conjugate gradients for Poisson's equation. Like most classic solvers it allocates once, so no
! allocator can do much for it.
program poisson
  implicit none
  integer, parameter :: n = 500
  real(8), allocatable :: x(:, :), r(:, :), p(:, :), q(:, :)
  real(8) :: residual, last, step
  integer :: i

  allocate (x(n, n), r(n, n), q(n, n), p(0:n + 1, 0:n + 1), source=0d0)
  r = 1
  p(1:n, 1:n) = r
  residual = sum(r * r)
  do i = 1, 500
    q = 4 * p(1:n, 1:n) - p(0:n - 1, 1:n) - p(2:n + 1, 1:n) - p(1:n, 0:n - 1) - p(1:n, 2:n + 1)
    step = residual / sum(p(1:n, 1:n) * q)
    x = x + step * p(1:n, 1:n)
    r = r - step * q
    last = residual
    residual = sum(r * r)
    p(1:n, 1:n) = r + residual / last * p(1:n, 1:n)
  end do
  print '(es12.5)', maxval(x)
end program
