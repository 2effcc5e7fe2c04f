! Carries a profile around a ring, by Runge and Kutta. Each call's result is an array on the heap.
program advection
  implicit none
  integer, parameter :: points = 3000000
  real(8), allocatable :: u(:), k1(:), k2(:), k3(:)
  integer :: i

  allocate (u(points))
  do i = 1, points
    u(i) = abs(mod(i, 1000) - 500)
  end do
  do i = 1, 8
    k1 = slope(u)
    k2 = slope(u + k1 / 2)
    k3 = slope(u + k2 / 2)
    u = u + (k1 + 2 * k2 + 2 * k3 + slope(u + k3)) / 6
  end do
  print '(es12.5)', sum(u * u)

contains
  function slope(v)
    real(8), intent(in) :: v(:)
    real(8), allocatable :: slope(:)
    slope = 0.25d0 * (cshift(v, -1) - cshift(v, 1))
  end function
end program
